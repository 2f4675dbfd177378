"""How Django writes a date that a page gives no format for."""

DATE_FORMAT = "j M Y"
DATETIME_FORMAT = "j M Y, H:i"
