"""Registers the built-in methods, by importing every module that may hold one."""

import pkgutil
from importlib import import_module

import_module("features.engine.collect")
import_module("features.engine.orientation")
for _package in ("descriptors", "distances", "classifiers", "regions", "findings", "quality"):
    for _module in pkgutil.iter_modules(import_module(f"features.{_package}").__path__):
        import_module(f"features.{_package}.{_module.name}")
