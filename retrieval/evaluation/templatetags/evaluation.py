from django import template

from retrieval.evaluation.captions import percent
from retrieval.evaluation.runs import is_superseded

register = template.Library()
register.filter("percent", lambda rate: percent(rate) if isinstance(rate, int | float) else "")
register.filter("share", lambda rate: f"{rate:.1%}")
register.filter(is_superseded)
