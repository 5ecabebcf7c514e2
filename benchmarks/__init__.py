"""Measurements that need a real model. They are not part of the installed package."""
