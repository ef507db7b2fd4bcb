# Every target builds with the same settings, so that all share one build cache.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath -buildvcs=false

CHART := charts/aws-node-labeler
VERSION ?= $(shell awk '/^appVersion:/ { print $$2 }' $(CHART)/Chart.yaml)
PLATFORMS ?= linux/amd64 linux/arm64
IMAGE ?= localhost/aws-node-labeler:$(VERSION)
BUILDER ?= docker
ARCH ?= $(shell go env GOARCH)
SEED ?= 1
JOINS ?= 100000
STEPS ?= 1500
FUZZTIME ?= 30s
RUNS ?= 3

# The end-to-end tests mostly wait, so more run at once than there are cores.
GO_TEST := go test -count=1 -parallel=4 -timeout=45m

.PHONY: help build test test-race test-moto test-monitoring soak fuzz lint generate demo bench release image clean

help: ## Show this list.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build both commands into bin/.
	go build -o bin/ ./cmd/...

test: ## Run the unit, property and end-to-end tests.
	@hack/tool.sh kubernetes >/dev/null
	@hack/tool.sh helm >/dev/null
	$(GO_TEST) ./...

test-race: ## Run the packages' tests, and the binary under faults, with the race detector.
	CGO_ENABLED=1 $(GO_TEST) -race ./pkg/...
	CGO_ENABLED=1 $(GO_TEST) -race -parallel=1 -run TestPromisesHoldUnderFaults ./tests/e2e

test-moto: ## Run the labeler and the tagger against moto, an AWS emulator that is not ours.
	@hack/tool.sh moto >/dev/null
	@hack/tool.sh aws >/dev/null
	$(GO_TEST) -tags moto -run TestAgainstMoto ./tests/e2e

test-monitoring: ## Test the alerts with promtool, and the dashboard's queries on a real Prometheus.
	@hack/tool.sh prometheus >/dev/null
	$(GO_TEST) -tags prometheus -run 'TestAlerts|TestDashboard' ./tests/e2e

soak: ## Run the model test and the fault test for long. Takes SEED, JOINS and STEPS.
	$(GO_TEST) -v -run TestPromisesHoldInTheModel ./pkg/internal/plan -model.seed=$(SEED) -model.joins=$(JOINS)
	$(GO_TEST) -v -run TestPromisesHoldUnderFaults ./tests/e2e -faults.seed=$(SEED) -faults.steps=$(STEPS)

fuzz: ## Fuzz each parser for FUZZTIME.
	set -e; for package in ./pkg/internal/policy ./pkg/internal/plan ./pkg/plugin; do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x $$package; \
		done; \
	done

lint: ## Run gofmt, go vet, golangci-lint and helm lint, on tests too.
	@unformatted=$$(gofmt -l cmd pkg tests); test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go mod tidy -diff
	go vet -tags moto,prometheus ./...
	dir=$$(hack/tool.sh golangci-lint) && "$$dir/golangci-lint" run
	dir=$$(hack/tool.sh helm) && "$$dir/helm" lint --quiet $(CHART)

generate: ## Rewrite the references of flags, facts and metrics, the chart's schema and the plain manifests.
	go test ./pkg/ccm -run 'TestReferencesAreCurrent|TestChartSchemaIsCurrent' -update
	go test ./tests/e2e -run TestPlainManifestsAreCurrent -update

demo: ## Label a few Nodes on a local API server. KEEP=1 leaves it up to explore.
	@echo "Building. The first build takes several minutes."
	@go build -o bin/demo ./tests/demo
	@exec bin/demo $(if $(filter-out 0,$(KEEP)),-keep)

bench: ## Measure against the baselines, in about an hour. Takes CASES and RUNS.
	go build -o bin/bench ./tests/bench
	exec bin/bench -cases '$(CASES)' -runs $(RUNS)

release: ## Build static binaries for PLATFORMS, with checksums, into dist/.
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do for command in aws-cloud-controller-manager kubectl-node_labeler; do \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -o dist/$$command-$(VERSION)-$${platform%/*}-$${platform#*/} \
			-ldflags '-s -w -X k8s.io/component-base/version.gitVersion=$(VERSION)' ./cmd/$$command; \
	done; done
	cd dist && $$(command -v sha256sum || echo shasum -a 256) *-$(VERSION)-* >SHA256SUMS

image: ## Build IMAGE for ARCH with BUILDER (docker, podman or buildah).
	$(MAKE) release PLATFORMS=linux/$(ARCH)
	$(BUILDER) build --platform linux/$(ARCH) --build-arg VERSION=$(VERSION) --tag $(IMAGE) .

clean: ## Remove what was built. Tools stay in ~/.cache/aws-node-labeler.
	rm -rf bin dist
