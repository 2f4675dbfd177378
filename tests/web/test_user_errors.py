"""An expected error reaches the user as its message, wherever it was raised."""

import pytest
from django.core.management import CommandError, call_command
from django.urls import path
from rest_framework.decorators import api_view

from features.errors import UserError
from irma_web import urls
from retrieval.core.commands import Command


class Taken(UserError):
    status = 409
    details = {"choices": ["ward-2"]}


def refuse(*args, **options):
    raise Taken("The name <b> is taken.")


urlpatterns = [path("taken/", refuse), path("api/taken/", api_view()(refuse)), *urls.urlpatterns]
pytestmark = pytest.mark.urls(__name__)


def test_a_page_shows_the_message_as_text(radiologist, as_user):
    response = as_user(radiologist).get("/taken/")
    assert response.status_code == 409
    assert "The name &lt;b&gt; is taken." in response.text


def test_the_api_adds_the_fields_of_a_subclass(radiologist, api):
    response = api(radiologist).get("/api/taken/")
    assert response.status_code == 409
    assert response.json() == {"detail": "The name <b> is taken.", "choices": ["ward-2"]}


def test_a_command_fails_with_the_message():
    class Refusal(Command):
        handle = refuse

    with pytest.raises(CommandError, match="The name <b> is taken"):
        call_command(Refusal())
