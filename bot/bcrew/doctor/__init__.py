"""The checks of `bcrew doctor`. Each returns findings, and none stops another."""

from bcrew.doctor.models import check_models

__all__ = ["check_models"]
