"""Hooks, through which later apps remove or update what they derived from an image."""

from django.dispatch import Signal

#: Sent inside the deleting transaction, with ``collection`` and ``images`` (ids).
deleting_images = Signal()
#: Sent with ``digests``, once no image has those pictures any more.
pictures_gone = Signal()
#: Sent inside the transaction, with ``labels``: by image id, the labels that it now has.
relabelled = Signal()
#: Sent inside the transaction, with ``images`` (rows) and ``patients``, that are deleted for good.
pictures_erased = Signal()
#: Sent inside the transaction, with ``image`` (an id) and ``collection``, once it is redrawn.
image_redrawn = Signal()
#: Sent inside the transaction, with ``image`` (an id). What was drawn on it must change sides too.
image_flipped = Signal()
