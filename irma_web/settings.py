"""All settings. Each one that an operator may change is read from the environment.

docs/settings.md describes them.
"""

import os
from datetime import timedelta
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path

import environ
import platformdirs
from django.core.exceptions import ImproperlyConfigured

from features.compilation import sources_stamp
from irma_web.folder import DATABASE, open_data_folder

env = environ.Env()


def _folder(name: str, default: Path) -> Path:
    return Path(env.str(name, "") or default).expanduser().resolve()


def _limit(name: str, default: int) -> int:
    text = env.str(name, "").strip() or str(default)
    if not text.isdecimal() or int(text) == 0:
        raise ImproperlyConfigured(
            f"{name} is {text!r}. Set it to a whole number above zero, such as {default}."
        )
    return int(text)


def _networks(name: str) -> list[IPv4Network | IPv6Network]:
    try:
        return [ip_network(text.strip()) for text in env.list(name, default=[])]
    except ValueError as error:
        raise ImproperlyConfigured(
            f"{name}: {error}. List addresses or networks, such as 127.0.0.1,10.0.5.0/28."
        ) from error


# Folders and keys

IRMA_DATA_DIR = _folder("IRMA_DATA_DIR", platformdirs.user_data_path("irma"))
IRMA_CACHE_DIR = _folder("IRMA_CACHE_DIR", platformdirs.user_cache_path("irma"))
IRMA_INDEX_DIR = _folder("IRMA_INDEX_DIR", IRMA_DATA_DIR / "index")
SECRET_KEY, IRMA_PATIENT_KEY = open_data_folder(IRMA_DATA_DIR)
os.environ.setdefault("NUMBA_CACHE_DIR", str(IRMA_CACHE_DIR / "numba" / sources_stamp()))
# OpenBLAS's idle threads spin, and take the cores from the encoder and the kernels.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Limits

IRMA_MAX_PIXELS = _limit("IRMA_MAX_PIXELS", 100_000_000)
IRMA_MAX_UPLOAD_BYTES = _limit("IRMA_MAX_UPLOAD_BYTES", 256 * 2**20)
IRMA_MAX_ARCHIVE_BYTES = _limit("IRMA_MAX_ARCHIVE_BYTES", 100 * 2**30)
IRMA_MAX_ARCHIVE_MEMBERS = _limit("IRMA_MAX_ARCHIVE_MEMBERS", 1_000_000)
IRMA_MAX_EXPANSION = _limit("IRMA_MAX_EXPANSION", 200)
IRMA_DECODE_SECONDS = _limit("IRMA_DECODE_SECONDS", 30)
IRMA_DECODE_MEMORY = _limit("IRMA_DECODE_MEMORY", 4 * 2**30)
IRMA_REQUESTS_PER_MINUTE = _limit("IRMA_REQUESTS_PER_MINUTE", 6000)
IRMA_REQUEST_SECONDS = _limit("IRMA_REQUEST_SECONDS", 10)
IRMA_MAX_NODES = _limit("IRMA_MAX_NODES", 100)
IRMA_MAX_GRID_POINTS = _limit("IRMA_MAX_GRID_POINTS", 5000)
IRMA_AUDIT_DAYS = _limit("IRMA_AUDIT_DAYS", 730)
IRMA_IMPORT_ROOTS = [
    Path(root).expanduser().resolve()
    for root in env.str("IRMA_IMPORT_ROOTS", "").split(os.pathsep)
    if root
]

# Django

DEBUG = env.bool("IRMA_DEBUG", False)
ROOT_URLCONF = "irma_web.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = env.str("IRMA_TIME_ZONE", "UTC")
USE_I18N = False
FORMAT_MODULE_PATH = "irma_web.formats"

INSTALLED_APPS = [
    "irma_web",
    "retrieval.accounts",
    "retrieval.jobs",
    "retrieval.archive",
    "retrieval.pipeline",
    "retrieval.search",
    "retrieval.regions",
    "retrieval.review",
    "retrieval.cases",
    "retrieval.evaluation",
    "retrieval.workbench",
    "retrieval.ingest",
    "retrieval.pacs",
    "retrieval.operations",
    "irma_web.apps.AdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_htmx",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]

MIDDLEWARE = [
    "irma_web.middleware.answer_probes",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "retrieval.accounts.middleware.discreet_referrer",
    "retrieval.accounts.middleware.trusted_proxy",
    "retrieval.accounts.middleware.token_login",
    "irma_web.uploads.limit_size",
    "irma_web.uploads.refuse_nul",
    "irma_web.middleware.limit_time",
    "irma_web.middleware.UserErrors",
    "retrieval.accounts.middleware.LoginRequired",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "retrieval.operations.audit.audit_requests",
    "axes.middleware.AxesMiddleware",
]

# A wheel has templates/ and static/ inside this package, where they clash with no other package's.
_PACKAGE = Path(__file__).parent
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "irma_web.navigation.context",
            ],
            "builtins": ["retrieval.archive.cards"],
        },
    }
]

# Database and jobs

if env.str("DATABASE_URL", ""):
    _database = env.db("DATABASE_URL")
else:
    _database = {"ENGINE": "django.db.backends.sqlite3", "NAME": IRMA_DATA_DIR / DATABASE}
if not _database.get("ENGINE"):
    raise ImproperlyConfigured("Write DATABASE_URL as postgres://USER:PASSWORD@HOST/NAME.")
if _database["ENGINE"] == "django.db.backends.sqlite3":
    _database["OPTIONS"] = {
        # A deferred transaction that starts to write fails at once instead of waiting its turn.
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        # Without secure_delete, a deleted image's features would stay in the file's free pages.
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; "
        "PRAGMA secure_delete=ON; PRAGMA temp_store=MEMORY; PRAGMA cache_size=-8000; "
        "PRAGMA wal_autocheckpoint=4000",
    }
else:
    _database["OPTIONS"] = {"connect_timeout": 5, **_database.get("OPTIONS", {})}
DATABASES = {"default": {**_database, "CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}}
REDIS_URL = env.str("REDIS_URL", "")
# Celery's transport options for Redis. A frozen Redis must not hold up whoever submits a job, and
# a lost message does no harm, because the job table has the job.
REDIS_OPTIONS = {"socket_connect_timeout": 2, "socket_timeout": 3, "max_retries": 0}

# Files

MEDIA_ROOT = IRMA_DATA_DIR / "files"
STORAGES = {
    "default": {"BACKEND": "irma_web.storage.AtomicStorage"},
    "staticfiles": {"BACKEND": "irma_web.storage.StaticStorage"},
}
FILE_UPLOAD_PERMISSIONS = 0o600
FILE_UPLOAD_DIRECTORY_PERMISSIONS = 0o700
FILE_UPLOAD_MAX_MEMORY_SIZE = 32 * 2**20
FILE_UPLOAD_HANDLERS = [
    "irma_web.uploads.UntimedUploadHandler",
    "irma_web.uploads.LargeFileHandler",
    "django.core.files.uploadhandler.MemoryFileUploadHandler",
    "irma_web.uploads.NamelessFileHandler",
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
WHITENOISE_USE_FINDERS = True
# An upgrade replaces the files under the same names, so neither a file's size nor a browser's copy
# may be trusted without a look at the disk.
WHITENOISE_AUTOREFRESH = True
WHITENOISE_MAX_AGE = 0

# Accounts

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "retrieval.accounts.sessions.Backend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "/"
SESSION_ENGINE = "retrieval.accounts.sessions"
SESSION_COOKIE_NAME = "irma_session"
SESSION_COOKIE_AGE = 12 * 60 * 60

AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_LOCKOUT_TEMPLATE = "accounts/locked.html"
# A failed login is stored with its form, and `next` may hold a UID or an accession number.
AXES_SENSITIVE_PARAMETERS = ["username", "ip_address", "next"]
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = False  # Two of its three lists would stay empty. accounts.admin has the other.

# Network

IRMA_LOOPBACK_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
ALLOWED_HOSTS = [*IRMA_LOOPBACK_HOSTS, *map(str.strip, env.list("IRMA_ALLOWED_HOSTS", default=[]))]
IRMA_HTTPS = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = env.bool("IRMA_HTTPS", False)
SECURE_SSL_REDIRECT = IRMA_HTTPS
SECURE_HSTS_SECONDS = 180 * 24 * 60 * 60 if IRMA_HTTPS else 0
# HSTS for subdomains, and browsers' preload lists, are for the owner of the domain to decide.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
IRMA_PROXY_ADDRESSES = _networks("IRMA_PROXY_ADDRESSES")
IRMA_PROXY_USER_HEADER = env.str("IRMA_PROXY_USER_HEADER", "").strip()
IRMA_PROXY_CREATES_USERS = env.bool("IRMA_PROXY_CREATES_USERS", False)
CSRF_FAILURE_VIEW = "irma_web.views.csrf_failure"
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        # Pico draws its icons as data: pictures; a chosen file is previewed as a blob:.
        "img-src": ["'self'", "data:", "blob:"],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}

# The hospital's PACS and its own viewer

IRMA_PACS_FILE = env.str("IRMA_PACS_FILE", "").strip()
IRMA_STUDY_URL = env.str("IRMA_STUDY_URL", "").strip()

# API

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "retrieval.accounts.api.TokenAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["retrieval.accounts.roles.IsRadiologist"],
    "DEFAULT_THROTTLE_CLASSES": ["retrieval.accounts.api.RequestsPerMinute"],
    "DEFAULT_PARSER_CLASSES": [
        "retrieval.core.parsers.JSONParser",
        "rest_framework.parsers.FormParser",
        "rest_framework.parsers.MultiPartParser",
    ],
    "EXCEPTION_HANDLER": "irma_web.views.api_error",
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PAGINATION_CLASS": "rest_framework.pagination.PageNumberPagination",
    "PAGE_SIZE": 100,
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "IRMA",
    "DESCRIPTION": "Find radiographs by example: ranked neighbours and class posteriors.",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "COMPONENT_SPLIT_REQUEST": True,
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": ["retrieval.accounts.roles.IsRadiologist"],
}

# Logging: to standard error, and without names of files, which often hold those of patients.

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {
            "class": "logging.Formatter" if DEBUG else "irma_web.logs.DiscreetFormatter",
            "format": "%(asctime)s %(levelname)s %(name)s: %(message)s",
        }
    },
    "filters": {
        "probes": {
            "()": "django.utils.log.CallbackFilter",
            "callback": "ext://irma_web.logs.is_worth_logging",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        # Django's warnings quote any path that was asked for, and pydicom's quote header values.
        "django": {"handlers": [], "level": "ERROR"},
        "django.request": {"filters": ["probes"]},
        "pydicom": {"propagate": False},
        # It warns of every malformed request.
        "uvicorn": {"level": "ERROR"},
    },
}
