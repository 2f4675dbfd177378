from django.dispatch import Signal

#: Asked with a PACS source's key as ``source``. True means that it removes the files it delivers.
removes_files = Signal()
