# Images, the chart and what is rendered from it. The Makefile includes this.

DOCKER ?= docker
IMAGE ?= evalfleet:$(shell sed -n 's/^appVersion: //p' helm/evalfleet/Chart.yaml)

.PHONY: image image-gpu compose manifests test-cluster deploy-tools

image:  ## Build the image for schedulers and CPU evaluators
	$(DOCKER) build --file docker/Dockerfile --tag $(IMAGE) .

image-gpu:  ## Build the image for GPU evaluators
	$(DOCKER) build --file docker/Dockerfile --tag $(IMAGE)-gpu --target gpu .

compose: docker/.env  ## Run the service, Prometheus and Grafana in Docker
	$(DOCKER) compose --file docker/compose.yaml up --build --wait

manifests: .venv/.dev  ## Regenerate the dashboard and k8s/
	@scripts/obtain helm kubernetes-helm
	scripts/render-dashboard >helm/evalfleet/files/dashboard.json
	scripts/render-manifests >k8s/evalfleet.yaml

test-cluster: .venv/.dev  ## Run the cluster suite on the kind cluster that KIND names
	$(if $(KIND),,$(error Name a kind cluster, as in: make test-cluster KIND=evalfleet))
	@scripts/obtain helm kubernetes-helm
	$(MAKE) image IMAGE=evalfleet:plain
	$(DOCKER) build --tag evalfleet:test --build-arg BASE_IMAGE=evalfleet:plain docker/example
	tests/cluster/unpack-released
	$(DOCKER) build --tag evalfleet:released --build-arg BASE_IMAGE=evalfleet:test build/cluster/released
	kind load docker-image --name $(KIND) evalfleet:test evalfleet:released
	EVALFLEET_TEST_CONTEXT=kind-$(KIND) $(BIN)/pytest tests/cluster $(ARGS)

deploy-tools:  ## Obtain what the tests of the chart, the alerts and the Compose file need, into .tools
	@scripts/obtain helm kubernetes-helm
	@scripts/obtain docker-compose
	@scripts/obtain prometheus
	@scripts/obtain promtool prometheus prometheus

docker/.env:
	umask 077 && for name in EVALFLEET_TOKEN EVALUATOR_TOKEN REDIS_PASSWORD GRAFANA_PASSWORD; do \
	  echo "$$name=$$($(PYTHON) -c 'import secrets; print(secrets.token_hex(20))')"; \
	done >$@
