PYTHON ?= python$(file < .python-version)
BIN := .venv/bin

.PHONY: install demo test gensim lock wheels

install: .venv/installed .venv/gensim

demo: .venv/installed
	$(BIN)/cwsxlnet demo --out demo

test: install .venv-serving/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[demo,s3,dev]"
	touch $@

.venv/gensim: .venv/installed
	$(MAKE) gensim
	touch $@

# gensim has no wheel for Python 3.14, and the C in its source archive is too old for it. Without those files, its build
# makes them anew. The archive lacks the source of one, for Levenshtein search, which we don't use.
# For another environment: make gensim BIN=/its/bin
gensim:
	rm -rf build/gensim
	$(BIN)/pip download --quiet --constraint constraints.txt --no-deps --no-binary gensim --dest build/gensim gensim
	tar --extract --file build/gensim/*.tar.gz --directory build/gensim --strip-components 1 --exclude '*.c' --exclude '*.cpp'
	sed -i '/fastss/d; /levenshtein/d' build/gensim/setup.py build/gensim/gensim/similarities/__init__.py
	$(BIN)/pip install --quiet --constraint constraints.txt build/gensim/
	rm -r build/gensim

# Only what an exported or a linear classifier needs. A test measures it, and predicts with it.
.venv-serving/installed: requirements-serving.txt constraints.txt pyproject.toml
	$(PYTHON) -m venv --clear .venv-serving
	.venv-serving/bin/pip install --quiet --constraint constraints.txt --requirement requirements-serving.txt
	.venv-serving/bin/pip install --quiet --no-deps --editable .
	touch $@

# Pins what is in .venv now. A CUDA build of PyTorch picks its own libraries.
lock:
	$(BIN)/pip list --format freeze --exclude-editable --exclude pip | grep -viE '^(nvidia|cuda)' | sed 's/+cpu$$//' > constraints.txt

# What the DeepSpeed row of `python -m benchmarks.gpu` needs on an offline image with Python 3.12, PyTorch and
# transformers. There: pip install --no-index --no-deps --target wheels/site wheels/*.whl
wheels: install
	$(BIN)/pip wheel --quiet --no-deps --constraint constraints.txt --wheel-dir wheels deepspeed
	$(BIN)/pip download --quiet --constraint constraints.txt --dest wheels --only-binary :all: --python-version 3.12 \
		$(addprefix --platform manylinux,_2_28_x86_64 _2_27_x86_64 _2_17_x86_64 2014_x86_64) \
		einops hjson ltp-extension more-itertools msgpack ninja psutil py-cpuinfo pydantic sentencepiece tensorboard typer
	rm wheels/numpy-*
