.DEFAULT_GOAL := help
.PHONY: help build tools generate format lint unit test demo sandbox chaos bench lab lab-cluster
.PHONY: release image base-image test-image test-slow test-package test-upgrade

export PATH := $(CURDIR)/node_modules/.bin:$(CURDIR)/.tools/bin:$(PATH)

# Runs a TypeScript program from the checkout; Node 20 cannot do that by itself.
RUN := node tools/run.js
DEPENDENCIES := node_modules/.package-lock.json
SCRIPTS = $(shell grep -rlE '^\#!/(usr/bin/env |bin/)bash' .ci tools hetzner e2e)
VERSION = $(shell node -p 'require("./package.json").version')
# No image is published: set IMAGE to a name that your management cluster can pull.
IMAGE ?= localhost/capi-hetzner:v$(VERSION)
ENGINE ?= $(or $(shell tools/container-engine.sh),$(error Name one with ENGINE=program))

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' Makefile

$(DEPENDENCIES): package-lock.json
	npm ci --ignore-scripts --loglevel=error

build: $(DEPENDENCIES) ## Bundle dist/capi-hetzner.js
	@node tools/build.js

tools: ## Install etcd, Kubernetes, bubblewrap and the linters into .tools, unless they are on PATH
	@tools/install-binaries.sh

generate: $(DEPENDENCIES) ## Write crds/, the generated pages of docs/reference/, and config/templates/
	@$(RUN) tools/generate.ts

format: $(DEPENDENCIES) ## Format the code
	biome check --write .

lint: $(DEPENDENCIES) tools ## Check format, lint rules, layers, types, shell scripts and generated files
	biome check .
	oxlint --type-aware --deny-warnings
	@! find api time operator hetzner domain controllers cli e2e tools | grep -Ei '/(shared|common|utils?|helpers?)(\.|$$)' \
	  || { echo 'Name each of these for its job.'; false; }
	@! grep -rnE 'Date\.now|new Date\(\)' --include='*.ts' --exclude='*.test.ts' api operator hetzner domain controllers cli \
	  || { echo 'Read the time from the injected Clock.'; false; }
	tsc
	shellcheck $(SCRIPTS)
	actionlint
	$(RUN) tools/generate.ts --check

JEST := node --no-opt --experimental-vm-modules --disable-warning=ExperimentalWarning node_modules/.bin/jest

unit: $(DEPENDENCIES) ## Run the tests that need no API server, or those whose path matches ONLY=pattern
	$(JEST) --testPathIgnorePatterns=/e2e/ --maxWorkers=2 -- $(ONLY)

SLOW_TESTS := '/e2e/tests/(chaos|manual/(how-tos|clusters|volumes|sandbox)|release/(installation|repository|gitops)|.*/budget|hosts/writes)'

test: build tools ## Run every test but the slow ones, or those whose path matches ONLY=pattern
	GOMAXPROCS=1 $(JEST) $(or $(ONLY),--testPathIgnorePatterns=$(SLOW_TESTS))

demo: build tools ## Run the main job in the sandbox
	@$(RUN) e2e/programs/demo/main.ts

sandbox: build tools ## Leave a sandbox running to try things in
	@$(RUN) e2e/programs/demo/playground.ts

chaos: build tools ## Run whole cluster lifecycles under injected faults; SEED=number and ONLY=scenario repeat one
	@SEED='$(SEED)' ONLY='$(ONLY)' $(RUN) e2e/programs/chaos/main.ts

bench: build tools ## Measure speed, requests and memory on the image's Node, beside CAPH if CAPH_BIN names it; ONLY=part picks one
	@node=$$(tools/image-node.sh) && ONLY='$(ONLY)' PROFILE='$(PROFILE)' "$$node" tools/run.js e2e/programs/bench/main.ts

lab: ## Run the main job on an emulated server, with Hetzner's installer from INSTALLIMAGE_DIR=folder; ONLY=scenario picks one
	@ONLY='$(ONLY)' e2e/programs/lab/run.sh

lab-cluster: build tools ## Run whole clusters in containers, with Cluster API from CAPI_BIN_DIR=folder; ONLY=scenario picks one
	@ONLY='$(ONLY)' e2e/programs/cluster-lab/run.sh

test-slow: ## Run the slow tests: the how-tos, installations, request budgets and one scenario of the fault sweep
	@$(MAKE) test ONLY="$(SLOW_TESTS)"

test-package: build tools ## Install the package elsewhere, from npm pack and from git, and run the main job with it
	@$(RUN) e2e/programs/journeys/package.ts

# Each is built from its own lock file, as its users built it.
RELEASES := 7e99761 7c8f2e1
.build/%/dist/capi-hetzner.js:
	mkdir -p .build/$*
	git archive $* | tar -x -C .build/$*
	$(MAKE) -C .build/$* build

test-upgrade: $(RELEASES:%=.build/%/dist/capi-hetzner.js) ## Hand a cluster over from each release; RECORD=commit renews its snapshot
	@RELEASES_DIR=.build RECORD='$(RECORD)' $(MAKE) test ONLY="journeys.test -t 'an upgrade from $(RECORD)'"

release: $(DEPENDENCIES) ## Write a clusterctl repository and a Helm chart for IMAGE=name into out/
	@$(RUN) tools/release.ts out '$(IMAGE)'

image: ## Build the container image IMAGE=name with docker, podman or buildah, on Node's own image or BASE_IMAGE=name
	$(ENGINE) build --network=host $(if $(BASE_IMAGE),--build-arg 'BASE_IMAGE=$(BASE_IMAGE)') --tag '$(IMAGE)' .

base-image: ## Make localhost/capi-hetzner-base, a BASE_IMAGE for where no registry is in reach
	@e2e/programs/image/build-base.sh '$(ENGINE)' localhost/capi-hetzner-base

test-image: image $(DEPENDENCIES) tools ## Build the image, and run the operator from it against the sandbox
	@$(RUN) e2e/programs/image/main.ts '$(ENGINE)' '$(IMAGE)'
