from django.apps import AppConfig
from django.contrib.admin.apps import SimpleAdminConfig
from django.core import checks


class WebConfig(AppConfig):
    name = "irma_web"
    default = True

    def ready(self) -> None:
        from irma_web.checks import check_configuration

        checks.register(check_configuration, "irma")


class AdminConfig(SimpleAdminConfig):
    """The URLconf discovers the apps' admin modules, so that commands need not import them."""

    default = False
    default_site = "retrieval.accounts.admin_site.AdminSite"
