PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup run test lint peers bench gpu

setup: .venv/.installed

.venv/.installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed; try make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

run: setup
	$(BIN)/workbench ui

test: setup
	$(BIN)/python -m pytest -n 2

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers have an environment of their own, which borrows ours so that both sides run the same torch.
PURELIB := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

peers: .venv-peers/.installed

.venv-peers/.installed: benchmarks/requirements.txt .venv/.installed
	$(BIN)/python -m venv .venv-peers
	.venv-peers/bin/python -m pip install --no-deps -r benchmarks/requirements.txt
	echo "import site; site.addsitedir('$$($(BIN)/python $(PURELIB))')" > "$$(.venv-peers/bin/python $(PURELIB))/workbench.pth"
	touch $@

gpu: peers
	$(BIN)/python -m pytest tests/devices/test_cuda.py
	.venv-peers/bin/python -m benchmarks.gpu

# With PHOTOS=FOLDER, also the races against peers on those labelled photos, which take hours on a CPU.
bench: peers
	.venv-peers/bin/python -m benchmarks.everything
ifdef PHOTOS
	for name in classifier_step vlm_speed label_only audit; do .venv-peers/bin/python -m benchmarks.$$name "$(PHOTOS)" || exit; done
	.venv-peers/bin/python -m benchmarks.transfer "$(PHOTOS)" "$$(mktemp -d)" --parts race
endif
