# Each target does its own set-up. It needs only git, make and a python3 with pip, which installs uv.
# uv then finds or downloads the Python that .python-version names.
PYTHON ?= python3
# Test processes. With 0, the tests run in pytest's own process.
WORKERS ?= 2
UV := .tools/bin/uv
RUN := $(UV) run --frozen
RUN_WITH_EXTRAS := $(RUN) --extra train --extra paper

.PHONY: demo quick test lint browser

demo: $(UV)
	$(RUN) --no-dev maskmap demo $(ARGS)

# The tests that need no database, browser or training.
quick: $(UV)
	$(RUN_WITH_EXTRAS) pytest --numprocesses $(WORKERS) tests/unit $(ARGS)

test: $(UV) browser
	$(RUN_WITH_EXTRAS) pytest --numprocesses $(WORKERS) $(ARGS)

lint: $(UV)
	$(UV) lock --check
	$(RUN_WITH_EXTRAS) ruff check .
	$(RUN_WITH_EXTRAS) ruff format --check .
	$(RUN_WITH_EXTRAS) mypy
	$(RUN_WITH_EXTRAS) lint-imports

# A Chromium on PATH; else Debian's, if we are root; else Playwright's own.
browser: $(UV)
	@command -v chromium || command -v chromium-browser || command -v google-chrome \
	|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq chromium; } \
	|| $(RUN) playwright install chromium

# Installed again when this file changes, so that an older checkout's uv is replaced.
# Python runs from /, because pyenv's python3 fails here unless it has the version in .python-version.
$(UV): Makefile
	rm -rf .tools
	cd / && { $(PYTHON) -m pip install --quiet --disable-pip-version-check --target "$(CURDIR)/.tools" "uv>=0.14" \
	|| { $(PYTHON) -m venv "$(CURDIR)/.tools" && "$(CURDIR)/.tools/bin/pip" install --quiet "uv>=0.14"; }; }
