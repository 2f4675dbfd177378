"""The three roles. Each may do all that the one before it may."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from django.core.exceptions import PermissionDenied
from django.db import models
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from rest_framework.permissions import BasePermission

if TYPE_CHECKING:
    from rest_framework.request import Request
    from rest_framework.views import APIView

View = TypeVar("View", bound=Callable[..., HttpResponseBase])


class Role(models.IntegerChoices):
    RADIOLOGIST = 1, "radiologist"
    DEVELOPER = 2, "developer"
    ADMIN = 3, "admin"


def has_role(request: HttpRequest, role: Role) -> bool:
    """Whether a Django or DRF request may act as ``role``. A token's role caps its user's."""
    held = getattr(getattr(request, "user", None), "role", 0)
    token = getattr(request, "token", None)
    return held >= role and (token is None or token.role >= role)


def requires(role: Role) -> Callable[[View], View]:
    """Makes a view function answer 403 to lower roles."""

    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            if not has_role(request, role):
                raise PermissionDenied
            return view(request, *args, **kwargs)

        guarded.role = role  # type: ignore[attr-defined]  # Uploads are refused by it.
        return cast(View, guarded)

    return decorate


class IsRadiologist(BasePermission):
    role = Role.RADIOLOGIST

    def has_permission(self, request: "Request", view: "APIView") -> bool:
        self.message = f"This needs the role {self.role.label}."
        return has_role(request, self.role)


class IsDeveloper(IsRadiologist):
    role = Role.DEVELOPER


class IsAdmin(IsRadiologist):
    role = Role.ADMIN
