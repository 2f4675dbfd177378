"""Cohorts: images that leave the archive as a ZIP, without what names their patients."""
