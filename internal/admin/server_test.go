package admin

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/internal/status"
)

type sidecar struct{ notReady error }

func (s sidecar) Ready() error        { return s.notReady }
func (sidecar) Status() status.Report { return status.Report{Site: "east"} }

func get(s Sidecar, host, path string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	request.Host = host
	handler(s).ServeHTTP(response, request)
	return response
}

func TestProbes(t *testing.T) {
	waiting := sidecar{errors.New("the store is down")}
	assert.Equal(t, http.StatusOK, get(waiting, "balancer.example", "/healthz").Code)
	assert.Equal(t, http.StatusOK, get(sidecar{}, "balancer.example", "/readyz").Code)
	response := get(waiting, "localhost", "/readyz")
	assert.Equal(t, http.StatusServiceUnavailable, response.Code)
	assert.Contains(t, response.Body.String(), "the store is down")
}

func TestTheRestNeedsALoopbackHost(t *testing.T) {
	for _, path := range []string{statusPath, "/debug/pprof/"} {
		for _, host := range []string{"localhost", "127.0.0.1:9946", "[::1]:9946"} {
			assert.Equal(t, http.StatusOK, get(sidecar{}, host, path).Code, host+path)
		}
		for _, host := range []string{"", "page.example:9946", "127.0.0.1.page.example", "192.0.2.1"} {
			assert.Equal(t, http.StatusForbidden, get(sidecar{}, host, path).Code, host+path)
		}
	}
}

func TestCommandLineIsNotServed(t *testing.T) {
	assert.Equal(t, http.StatusNotFound, get(sidecar{}, "localhost", "/debug/pprof/cmdline").Code)
}

func TestOnlyLoopbackMayBeBound(t *testing.T) {
	for _, address := range []string{":9946", "0.0.0.0:9946", "[::]:9946", "host.example:9946"} {
		require.ErrorContains(t, CheckAddress(address), "loopback only", address)
	}
}

func TestServesUntilCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	listener, err := Listen(ctx, "127.0.0.1:0")
	require.NoError(t, err)
	served := make(chan error)
	go func() { served <- Serve(ctx, listener, sidecar{}) }()

	report, err := FetchStatus(ctx, listener.Addr().String())
	require.NoError(t, err)
	assert.Equal(t, "east", report.Site)
	cancel()
	require.NoError(t, <-served)
}
