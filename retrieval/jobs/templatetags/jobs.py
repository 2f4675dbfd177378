from django import template

from retrieval.jobs.models import Job

register = template.Library()
register.filter("controlled_by", Job.is_controlled_by)
register.filter("watchable_by", Job.is_watchable_by)
