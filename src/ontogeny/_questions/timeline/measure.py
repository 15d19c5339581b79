"""The timeline needs nothing beyond the curves."""

from ontogeny._questions.plan import Plan

PLAN = Plan
