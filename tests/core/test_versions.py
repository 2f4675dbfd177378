"""A stale page asks before it overwrites, and a destructive button asks before it acts."""

import pytest
from django.http import HttpResponse
from django.template import RequestContext, Template
from django.urls import path
from playwright.sync_api import expect

from irma_web import urls
from retrieval.core.versions import Outdated, check_seen, version_of
from tests.browser import log_in

NOTE = {}
PAGE = """{% extends "base.html" %}{% block content %}
<form method="post"
  {% if request.GET.htmx %}hx-post="" hx-select="form" hx-swap="outerHTML"{% endif %}>
  {% csrf_token %}<input type="hidden" name="seen" value="{{ seen }}">
  <output>{{ text }}</output><input name="text" aria-label="Text">
  <button name="do" value="save">Save</button>
  <button name="do" value="clear" class="secondary outline"
    data-confirm="Clear the note {{ text }}?">Clear</button>
</form>{% endblock %}"""


def note(request):
    if given := request.POST:
        wanted = {"The text": {"save": given["text"], "clear": "cleared"}[given["do"]]}
        check_seen(given["seen"], "The note", NOTE, wanted)
        NOTE.update(wanted)
    context = RequestContext(request, {"seen": version_of(NOTE), "text": NOTE["The text"]})
    return HttpResponse(Template(PAGE).render(context))


urlpatterns = [path("note/", note), *urls.urlpatterns]


@pytest.mark.urls(__name__)
@pytest.mark.parametrize("address", ["/note/", "/note/?htmx=1"])
def test_a_stale_form_shows_the_change_and_asks(page, live_server, developer, address):
    NOTE["The text"] = "first"
    log_in(page, live_server.url, developer)
    page.goto(live_server.url + address)
    NOTE["The text"] = "<b>theirs</b>"
    page.get_by_label("Text", exact=True).fill("mine")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("is now “<b>theirs</b>”, and would become “mine”")).to_be_visible()
    assert NOTE["The text"] == "<b>theirs</b>"
    page.get_by_role("button", name="Overwrite").click()
    expect(page.locator("output")).to_have_text("mine")
    page.problems[:] = [each for each in page.problems if "409" not in each]

    expect(page.get_by_role("button", name="Clear")).to_have_css("color", "rgb(242, 139, 130)")
    question = page.get_by_role("alertdialog")
    page.get_by_role("button", name="Clear").click()
    expect(question).to_contain_text("Clear the note mine?")
    page.keyboard.press("Enter")  # The focus starts on Cancel.
    expect(question).to_be_hidden()
    assert NOTE["The text"] == "mine"
    page.get_by_role("button", name="Clear").click()
    question.get_by_role("button", name="Clear").click()
    expect(page.locator("output")).to_have_text("cleared")


def test_only_a_request_that_would_lose_something_unseen_is_refused():
    old, new = {"Size": 1}, {"Size": 2}
    check_seen(None, "It", new, old)
    check_seen(version_of(new), "It", new, old)
    check_seen(version_of(old), "It", new, new)
    check_seen(version_of(old), "It", None, new)
    with pytest.raises(Outdated, match="It exists already"):
        check_seen(version_of(None), "It", new, old)
    with pytest.raises(Outdated, match="Delete it as it is now") as refused:
        check_seen(version_of(old), "It", new)
    assert refused.value.details["changes"] == ["Size: “2”"]
