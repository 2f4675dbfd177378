#!/usr/bin/env python
"""The same as the ``irma`` command."""

from irma_web.cli import main

if __name__ == "__main__":
    main()
