# Each target does its own set-up, in .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
BENCHMARKS ?= engine one_by_one serving reading archive training startup devices
SHIPPED := core/ekgmorph/model/shipped

.PHONY: demo test lint protos model bench

demo: .venv/installed
	-@scripts/provide.sh redis-server
	$(BIN)/ekgmorph demo $(if $(OUT),--out "$(OUT)")

test: lint
	@scripts/provide.sh redis-server
	-@scripts/provide.sh rclone chromium chromedriver helm docker-compose promtool grpcurl node
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/protos.py --check

protos: .venv/installed-dev
	$(BIN)/python scripts/protos.py

# One thread, since the order of sums, and so the weights' last digits, depends on the count.
model: .venv/installed-dev
	@test -n "$(PTBXL)" || { echo "usage: make model PTBXL=folder" >&2; exit 2; }
	rm -rf build/model
	OMP_NUM_THREADS=1 $(BIN)/python -m ekgmorph_trainer.ptbxl "$(PTBXL)" --out build/model
	rm -rf $(SHIPPED) && mv build/model $(SHIPPED)

bench: .venv/installed-dev
	$(INSTALL) --editable ".[bench]"
	@test -n "$$EKGMORPH_TEST_DATA" || { echo "set EKGMORPH_TEST_DATA; see docs/benchmarks.md" >&2; exit 2; }
	for name in $(BENCHMARKS); do OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/$$name.py || exit; done

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[train,dev]"
	@touch $@ .venv/installed
