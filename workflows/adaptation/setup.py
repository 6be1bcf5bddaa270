"""The setup has moved to common/adaptation."""

from ...common.adaptation.setup import Setup as Setup
