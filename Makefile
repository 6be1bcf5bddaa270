PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
SYSTEM := $(shell uname -sm)
# The tested torch. It has no wheel for macOS 13, so only Linux is held to it.
TORCH ?= $(if $(filter Linux,$(SYSTEM)),torch==2.13.0)
# The editable install builds the C extensions, so it depends on their sources.
BUILD_INPUTS := pyproject.toml setup.py $(wildcard runtime/backends/*.[ch] runtime/kernel/* train/fused/*.[ch])

.PHONY: demo test lint bench

demo: $(VENV)/.train
	$(BIN)/hdedge demo

test: $(VENV)/.dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	for source in runtime/backends/_kernel.c train/fused/_fused.c; do \
		$(CC) -fsyntax-only -Wall -Wextra -Werror -Iruntime/kernel $$source $$($(BIN)/python -c \
		"import numpy, sysconfig; print('-isystem', numpy.get_include(), '-isystem', sysconfig.get_path('include'))") \
		|| exit; done

# Each comparison beside its peers. It needs an idle machine, and what .ci/install-boards installs.
bench: $(VENV)/.bench
	rm -rf runs/benchmarks/race-* runs/benchmarks/speed-*
	for script in training_speed pendulum_speed race race_quadruped inference startup instructions; do $(BIN)/python benchmarks/$$script.py || exit; done

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.train $(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: $(BUILD_INPUTS) | $(BIN)/pip
ifeq ($(SYSTEM),Darwin x86_64)
	$(warning PyPI has no recent torch for Intel Macs. See docs/macos.md for what works without it)
endif
	$(BIN)/pip install --quiet $(TORCH) --editable ".[$*]"
	touch $@
