// Package admin serves a sidecar's health checks, JSON API and profiles, and is the client of that API.
package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/outrigger/outrigger/internal/status"
)

const statusPath = "/v1/status"

// Sidecar is what the admin port reports on. Both methods may be called from many goroutines at once.
type Sidecar interface {
	// Ready returns why clients should not be sent here, or nil.
	Ready() error
	Status() status.Report
}

// CheckAddress refuses a bind address that other machines could reach, since the port has no TLS or credentials.
func CheckAddress(address string) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	if !isLoopback(host) {
		return errors.New("the admin port has no authentication, so it binds loopback only: use 127.0.0.1, [::1] or localhost")
	}
	return nil
}

// Listen binds the admin port, which must pass CheckAddress.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	if err := CheckAddress(address); err != nil {
		return nil, err
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", address)
}

// Serve answers on the listener until ctx ends, and then closes it and returns nil.
func Serve(ctx context.Context, listener net.Listener, sidecar Sidecar) error {
	server := &http.Server{Handler: handler(sidecar), ReadHeaderTimeout: 5 * time.Second, IdleTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve admin port: %w", err)
	}
	return nil
}

func handler(sidecar Sidecar) http.Handler {
	private := http.NewServeMux()
	private.HandleFunc("GET "+statusPath, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(sidecar.Status()) // fails only if the client has gone
	})
	// pprof.Cmdline is left out: the command line may hold the store's password.
	private.HandleFunc("/debug/pprof/", pprof.Index)
	private.HandleFunc("/debug/pprof/profile", pprof.Profile)
	private.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	private.HandleFunc("/debug/pprof/trace", pprof.Trace)

	mux := http.NewServeMux()
	mux.Handle("/", loopbackHostOnly(private))
	mux.HandleFunc("GET /healthz", probe(func() error { return nil }))
	mux.HandleFunc("GET /readyz", probe(sidecar.Ready))
	return mux
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}

// loopbackHostOnly stops a web page from reading the port through a name of its own that resolves to loopback.
func loopbackHostOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isLoopback((&url.URL{Host: r.Host}).Hostname()) {
			http.Error(w, "the Host header must be localhost or a loopback address", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}
