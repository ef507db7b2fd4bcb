comma := ,

# KUBE chooses the Kubernetes minor to build for. go.mod is for the newest, and
# hack/kube has a modfile for each older one.
NEWEST := $(shell awk '$$1 == "k8s.io/cloud-provider-aws" { split($$2, v, /[v.]/); print v[2] "." v[3] }' go.mod)
MINORS := $(sort $(basename $(notdir $(wildcard hack/kube/*.mod))) $(NEWEST))
CHOSEN := $(sort $(subst $(comma), ,$(KUBE)))
ifneq ($(filter-out $(MINORS),$(CHOSEN)),)
$(error there is no build for Kubernetes $(filter-out $(MINORS),$(CHOSEN)); KUBE can be one of $(MINORS))
endif
ifneq ($(and $(word 2,$(CHOSEN)),$(filter-out publish,$(MAKECMDGOALS))),)
$(error only make publish takes several minors in KUBE)
endif
MINOR := $(or $(firstword $(CHOSEN)),$(NEWEST))
modfile = $(CURDIR)/$(if $(filter $(NEWEST),$(1)),go.mod,hack/kube/$(1).mod)

# Every target builds with the same settings, so that all share one build cache.
COMMIT := $(shell git rev-parse HEAD 2>/dev/null)
STAMP := $(if $(COMMIT),-X=github.com/aws-node-labeler/aws-node-labeler/pkg/internal/version.commit=$(COMMIT))
PLAIN_GOFLAGS := -trimpath -buildvcs=false
export CGO_ENABLED := 0
export GOFLAGS := $(PLAIN_GOFLAGS) $(if $(STAMP),-ldflags=$(STAMP)) $(if $(filter-out $(NEWEST),$(MINOR)),'-modfile=$(call modfile,$(MINOR))')
# The program behind `make publish` is a module of its own, to keep its libraries out of the product.
IN_PUBLISH := cd hack/publish && export GOFLAGS='$(PLAIN_GOFLAGS)' &&

CHART := charts/aws-node-labeler
VERSION ?= $(shell awk -F '"' '/^const source = / { print $$2 }' pkg/internal/version/version.go)
TAG = $(VERSION)$(addprefix -k8s,$(filter-out $(NEWEST),$(MINOR)))
# What is released carries the commit's time, so that building it again gives the same bytes.
SOURCE_DATE_EPOCH ?= $(or $(shell git log -1 --format=%ct 2>/dev/null),0)
# Naming PLATFORMS limits the plugin to them too.
ifeq ($(origin PLATFORMS),undefined)
PLUGIN_PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
endif
PLATFORMS ?= linux/amd64 linux/arm64
PLUGIN_PLATFORMS ?= $(PLATFORMS)
RELEASE_URL ?= https://github.com/aws-node-labeler/aws-node-labeler/releases/download/$(VERSION)
RELEASE_LDFLAGS = -s -w -X k8s.io/component-base/version.gitVersion=$(VERSION) $(STAMP)
IMAGE ?= localhost/aws-node-labeler:$(TAG)
BUILDER ?= docker
ARCH ?= $(shell go env GOARCH)
SEED ?= 1
JOINS ?= 1000
FLEETS ?= 200
MISTAKES ?= 8
STEPS ?= 1500
FUZZTIME ?= 30s
RUNS ?= 3

# The end-to-end tests mostly wait, so more run at once than there are cores.
GO_TEST := go test -count=1 -parallel=4 -timeout=45m

.PHONY: help build install test test-quick test-race test-kubelet test-moto test-terraform test-monitoring test-publish soak fuzz lint vulncheck generate demo bench version release publish image clean

help: ## Show this list.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build both commands into bin/. Takes KUBE, such as 1.34.
	go build -o bin/ ./cmd/...

install: ## Install the kubectl plugin into Go's bin directory.
	go install ./cmd/kubectl-node_labeler

test: ## Run the unit, property and end-to-end tests. Takes KUBE.
	@hack/tool.sh kubernetes >/dev/null
	@hack/tool.sh helm >/dev/null
# The longest package is named first, so that it starts first.
	$(GO_TEST) ./tests/e2e ./...

test-quick: ## Run the packages' tests, and the checks of the chart and the manual that need no cluster.
	@hack/tool.sh helm >/dev/null
	$(GO_TEST) -short ./...

test-race: ## Run the packages' tests, and the binary under faults, with the race detector.
	CGO_ENABLED=1 $(GO_TEST) -race -skip 'InTheModel|OfTheModel' ./pkg/...
	CGO_ENABLED=1 $(GO_TEST) -race -run InTheModel ./pkg/internal/labeler -model.joins=20 -model.fleets=4
	CGO_ENABLED=1 $(GO_TEST) -race -parallel=1 -run TestPromisesHoldUnderFaults ./tests/e2e

test-kubelet: ## Join the real kubelet, on a fake runtime, and check that it kills just the pods that plan names.
	@hack/tool.sh kubelet >/dev/null
	$(GO_TEST) -tags kubelet -run TestRealKubelet ./tests/e2e

test-moto: ## Run the labeler and the tagger against moto, an AWS emulator that is not ours.
	@hack/tool.sh moto >/dev/null
	@hack/tool.sh aws >/dev/null
	$(GO_TEST) -tags moto -run TestAgainstMoto ./tests/e2e

test-terraform: ## Check the Terraform module with OpenTofu, and apply its IAM part to moto.
	@hack/tool.sh tofu >/dev/null
	@hack/tool.sh moto >/dev/null
	@hack/tool.sh aws >/dev/null
	$(GO_TEST) -tags moto -run TestTerraform ./tests/e2e

test-monitoring: ## Test the alerts with promtool, and the dashboard's queries on a real Prometheus.
	@hack/tool.sh prometheus >/dev/null
	$(GO_TEST) -tags prometheus -run 'TestAlerts|TestDashboard' ./tests/e2e

test-publish: ## Publish small stand-in binaries to registries on 127.0.0.1, and verify them with cosign.
	tools=$$(hack/tool.sh helm syft cosign) && $(IN_PUBLISH) PATH="$$tools:$$PATH" $(GO_TEST) ./...

soak: ## Run the model tests and the fault tests for long. Takes SEED, JOINS, FLEETS, STEPS and MISTAKES.
	$(GO_TEST) -run InTheModel ./pkg/internal/labeler -model.seed=$(SEED) -model.joins=$(JOINS) -model.fleets=$(FLEETS)
	$(GO_TEST) -v -run UnderFaults ./tests/e2e -faults.seed=$(SEED) -faults.steps=$(STEPS) -faults.mistakes=$(MISTAKES)

fuzz: ## Fuzz each parser for FUZZTIME.
	set -e; for package in ./pkg/internal/keys ./pkg/internal/rules ./pkg/internal/config ./pkg/internal/machine ./pkg/plugin; do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x $$package; \
		done; \
	done

# golangci-lint caches its findings with their absolute paths, so each checkout needs a cache of its own.
lint: export GOLANGCI_LINT_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/aws-node-labeler/lint$(CURDIR)
lint: ## Run gofmt, go vet, golangci-lint, helm lint and actionlint, on tests too.
	@unformatted=$$(gofmt -l charts cmd hack pkg tests); test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	$(foreach minor,$(MINORS),go mod tidy -diff '-modfile=$(call modfile,$(minor))' &&) true
	go vet -tags kubelet,moto,prometheus ./...
	dir=$$(hack/tool.sh golangci-lint) && "$$dir/golangci-lint" run && \
		$(IN_PUBLISH) go mod tidy -diff && go vet ./... && "$$dir/golangci-lint" run
	dir=$$(hack/tool.sh golangci-lint) && cd hack/tools && export GOFLAGS='$(PLAIN_GOFLAGS)' && go vet ./... && "$$dir/golangci-lint" run
	dir=$$(hack/tool.sh helm) && "$$dir/helm" lint --quiet $(CHART) --values $(CHART)/examples/eks.yaml && \
		"$$dir/helm" lint --quiet $(CHART) --values $(CHART)/examples/kubeadm.yaml
	dir=$$(hack/tool.sh actionlint) && "$$dir/actionlint" .github/workflows/*.yaml deploy/gitops/plan-workflow.yaml

# govulncheck is given the binaries, because it cannot load source through another modfile.
vulncheck: build ## Look for known vulnerabilities in both commands. Takes KUBE, and VULNDB for a mirror of the database.
	dir=$$(hack/tool.sh govulncheck) && for command in $(notdir $(wildcard cmd/*)); do \
		"$$dir/govulncheck" $(if $(VULNDB),-db '$(VULNDB)') -mode=binary bin/$$command || exit; \
	done

generate: ## Rewrite the copies of the version, the references, the chart's schema, Terraform's tables and the plain manifests.
	go test ./pkg/internal/version -run TestCopiesOfTheVersionAreCurrent -update
	go test ./pkg/ccm ./pkg/plugin ./pkg/internal/keys -run 'TestReferencesAreCurrent|TestChartSchemaIsCurrent' -update
	go test ./pkg/internal/iam -run TestTerraformTablesAreCurrent -update
	go test ./tests/e2e -run TestPlainManifestsAreCurrent -update

demo: ## Label a few Nodes on a local API server. KEEP=1 leaves it up to explore.
	@echo "Building. The first build takes several minutes."
	@go build -o bin/demo ./tests/demo
	@exec bin/demo $(if $(filter-out 0,$(KEEP)),-keep)

bench: ## Measure against the baselines, in about an hour. Takes CASES, RUNS and BESIDE.
	go test -run '^$$' -bench Rename -benchtime 3s ./pkg/internal/labeler
	go build -o bin/bench ./tests/bench
	exec bin/bench -cases '$(CASES)' -runs $(RUNS) -beside '$(BESIDE)'

version: ## Print the version.
	@echo $(VERSION)

DIRTY = $(shell git status --porcelain -- cmd pkg charts go.mod go.sum hack/kube LICENSE 2>/dev/null)
WARN_IF_DIRTY = $(if $(DIRTY),@echo "warning: the source has changes that are not committed; nobody can repeat this release" >&2)

# goreleaser reads its targets only from its configuration, so they are filled in here.
targets = $(subst /,_,$(addsuffix $(comma),$(subst $(comma), ,$(1))))

release: ## Build the binaries, the plugin's krew manifest, SBOMs and checksums into dist/. Takes KUBE and COSIGN_KEY.
	$(WARN_IF_DIRTY)
# A key that cannot be opened is found before the long build.
ifdef COSIGN_KEY
	dir=$$(hack/tool.sh cosign) && "$$dir/cosign" public-key --key '$(COSIGN_KEY)' >/dev/null
endif
	set -e; goreleaser=$$(hack/tool.sh goreleaser); syft=$$(hack/tool.sh syft); \
	sed -e 's/\[PLATFORMS]/[$(call targets,$(PLATFORMS))]/' -e 's/\[PLUGIN_PLATFORMS]/[$(call targets,$(PLUGIN_PLATFORMS))]/' hack/goreleaser.yaml | \
		PATH="$$syft:$$PATH" VERSION='$(VERSION)' TAG='$(TAG)' LDFLAGS='$(RELEASE_LDFLAGS)' RELEASE_URL='$(RELEASE_URL)' \
		"$$goreleaser/goreleaser" release --config=- --snapshot --clean --parallelism=1 --timeout=2h
ifdef COSIGN_KEY
	dir=$$(hack/tool.sh cosign) && "$$dir/cosign" public-key --key '$(COSIGN_KEY)' --outfile dist/cosign.pub && \
	"$$dir/cosign" sign-blob --key '$(COSIGN_KEY)' --use-signing-config=false --tlog-upload=false \
		--bundle dist/SHA256SUMS.sigstore.json dist/SHA256SUMS
endif

PUBLISH = tools=$$(hack/tool.sh helm syft $(if $(COSIGN_KEY),cosign)) && PATH="$$tools:$$PATH" bin/publish -registry '$(REGISTRY)' \
	-version '$(VERSION)' -commit '$(COMMIT)$(if $(DIRTY),-dirty)' -time $(SOURCE_DATE_EPOCH) -key '$(COSIGN_KEY)'

publish: ## Push an image for each minor, and a chart that pins them, to REGISTRY. Takes KUBE, PLATFORMS and COSIGN_KEY.
	$(if $(REGISTRY),,$(error set REGISTRY, as in: make publish REGISTRY=registry.example.com/platform))
	rm -rf dist/publish
	$(WARN_IF_DIRTY)
	$(IN_PUBLISH) go build -o ../../bin/publish .
	$(PUBLISH) -check
	set -e; for platform in $(subst $(comma), ,$(PLATFORMS)); do export GOOS=$${platform%/*} GOARCH=$${platform#*/}; \
		$(foreach minor,$(or $(CHOSEN),$(MINORS)),go build '-modfile=$(call modfile,$(minor))' -ldflags '$(RELEASE_LDFLAGS)' \
			-o dist/publish/$(minor)/$$platform/ ./cmd/aws-cloud-controller-manager;) \
	done
	$(PUBLISH) -binaries dist/publish

image: ## Build IMAGE for KUBE and ARCH with BUILDER (docker, podman or buildah), and push nothing.
	GOOS=linux GOARCH=$(ARCH) go build -o dist/aws-cloud-controller-manager-$(TAG)-linux-$(ARCH) -ldflags '$(RELEASE_LDFLAGS)' ./cmd/aws-cloud-controller-manager
	$(BUILDER) build --platform linux/$(ARCH) --build-arg VERSION=$(TAG) --tag $(IMAGE) .

clean: ## Remove what was built. Tools stay in ~/.cache/aws-node-labeler.
	rm -rf bin dist
