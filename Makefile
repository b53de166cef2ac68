# Options for the harnesses go in ARGS: make bench ARGS='--rounds 9'
ARGS ?=

.PHONY: build test demo bench chaos lint store stores clients clean

build:
	CGO_ENABLED=0 go build -trimpath -o bin/outrigger .

test: stores clients
	go test -count=1 -timeout 15m ./...

demo: build store
	bin/outrigger demo $(ARGS)

bench: build store
	bin/outrigger bench $(ARGS)

chaos: build store
	bin/outrigger chaos --faults 200 $(ARGS)

lint:
	go vet ./...
	scripts/golangci-lint.sh run ./...

store:
	@scripts/install-store.sh

stores: store
	@scripts/install-store-matrix.sh

clients:
	@scripts/install-clients.sh

clean:
	rm -rf bin .tools
