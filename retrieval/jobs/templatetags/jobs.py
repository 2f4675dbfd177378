from django import template

from retrieval.jobs.models import Job

register = template.Library()
register.filter("controlled_by", Job.is_controlled_by)
