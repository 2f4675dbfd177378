from django import template

from retrieval.ingest.destination import destination_name

register = template.Library()
register.filter("destination_name", destination_name)
