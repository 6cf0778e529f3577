# Only Go is needed, except for `make bench`, `make browser`, `make prometheus`, `make helm`, `make e2e`, `make faults` and `make soak`,
# which name or install what they lack, and for the debug image, which `make images` leaves out where there is no busybox-static.
export CGO_ENABLED ?= 0

GOLANGCI_LINT := bin/golangci-lint-v2.15.0
BUF := github.com/bufbuild/buf/cmd/buf@v1.75.0
FUZZ_TIME ?= 30s
SOAK_TIME ?= 10m
FAULTS = go build -o bin/ ./cmd/clew ./cmd/clew-proxy && go test -tags faults -c -o bin/faults.test ./test/faults && \
	PATH="$$PATH:/usr/sbin" bin/faults.test -test.v -programs $(CURDIR)/bin -kubernetes "$$(test/cluster/cluster tools)"
BENCH = -test.run '^$$' -test.bench '$(or $(value ONLY),.)' -test.benchtime 1x -programs $(CURDIR)/bin $(if $(ROUNDS),-rounds $(ROUNDS))

.PHONY: build images chart release test browser prometheus helm release-test e2e faults soak race lint cross fuzz bench generate

build: ## Build bin/clew
	go build -o bin/clew ./cmd/clew

images: ## Write bin/images/*.tar, or with PUSH=1 push to HUB; also takes TAG, ARCH, BUSYBOX and TRIMPATH=1
	go run ./tools/images $(if $(HUB),-hub=$(HUB)) $(if $(TAG),-tag=$(TAG)) $(if $(ARCH),-arch=$(ARCH)) \
		$(if $(PUSH),-push=$(PUSH)) $(if $(TRIMPATH),-trimpath=$(TRIMPATH)) $(if $(BUSYBOX),-busybox='$(BUSYBOX)')

chart: ## Write the Helm chart to bin/clew.tgz; takes HUB and TAG
	go build -o bin/chart ./tools/chart
	bin/chart $(if $(HUB),-hub=$(HUB)) $(if $(TAG),-tag=$(TAG))

release: ## Write archives, images, the chart and their checksums to bin/release/VERSION; takes HUB and BUSYBOX
	go run ./tools/release $(if $(HUB),-hub=$(HUB)) $(if $(BUSYBOX),-busybox='$(BUSYBOX)')

test: ## Run every test
	go test ./...

browser: ## Drive the dashboard in headless Chromium; SHOTS=FOLDER keeps a screenshot of each page there
	$(if $(SHOTS),mkdir -p '$(SHOTS)' && SHOTS='$(abspath $(SHOTS))') go test -count=1 -tags browser ./test/browser

prometheus: ## Have Prometheus scrape a mesh, and promtool check its metrics
	go test -count=1 -tags prometheus ./test/prometheus

helm: ## Hold what Helm makes of the chart against what clew install makes
	@# Helm 3 needs a cluster even for a dry run.
	helm version --short 2>/dev/null | grep -q '^v4' || PATH="$$(test/cluster/cluster tools):$$PATH"; go test -count=1 -tags helm ./tools/internal/chart

release-test: ## Release the last commit twice for this platform, compare, and start as a new user would
	go test -count=1 -timeout 30m -tags release ./test/release

e2e: export E2E_RUN = $(value RUN)
e2e: ## Run the tests on a real cluster, as root; RUN=REGEXP picks some, and KEEP=1 keeps the cluster
	@test/e2e/run "$$E2E_RUN"

faults: ## Break things around real proxies under load, as root
	$(FAULTS) -test.run 'Fail'

soak: ## Hold memory, goroutines and descriptors flat for SOAK_TIME, as root
	$(FAULTS) -test.run Soak -soak $(SOAK_TIME)

race: ## Run every test under the race detector, which needs a C compiler
	CGO_ENABLED=1 go test -race ./...

lint: $(GOLANGCI_LINT) ## Check formatting, and run go vet and golangci-lint
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	go vet -tags e2e,browser,prometheus,faults,helm,release ./...
	$(GOLANGCI_LINT) run ./...

cross: ## Build for macOS and Windows
	GOOS=darwin GOARCH=arm64 go build ./...
	GOOS=windows GOARCH=amd64 go build ./...

fuzz: ## Run each fuzz target for FUZZ_TIME
	@for package in $$(go list ./...); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZ_TIME) $$package || exit 1; \
		done; \
	done

bench: ## Measure, as root; ONLY=REGEXP picks benchmarks by name, and ROUNDS=N sets how often each contender runs
	go build -o bin/ ./cmd/clew ./cmd/clew-proxy
	go test -c -o bin/bench/ ./bench ./test/ambient
	PATH="$$PATH:/usr/sbin" bin/bench/bench.test $(BENCH) -kubernetes "$$(test/cluster/cluster tools)"
	bin/bench/ambient.test $(BENCH)

generate: ## Regenerate the Go code of api/, and the tables of docs/compatibility.md
	go run $(BUF) generate
	go test ./internal/config/validate -run CompatibilityPage -update

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(subst bin/golangci-lint-,,$@)
	mv bin/golangci-lint $@
