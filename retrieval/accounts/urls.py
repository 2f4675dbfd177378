from django.contrib.auth.views import LogoutView
from django.urls import path

from retrieval.accounts import (
    schema,  # noqa: F401
    views,
)

urlpatterns = [
    path("login/", views.Login.as_view(), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("setup/<str:key>/", views.setup, name="setup"),
    path("account/", views.account, name="account"),
    path("account/password/", views.PasswordChange.as_view(), name="password-change"),
    path("account/tokens/<int:pk>/revoke/", views.revoke_token, name="token-revoke"),
]
