package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/outrigger/outrigger/internal/status"
)

const maxReport = 16 << 20

// client ignores HTTP_PROXY, since a proxy's loopback is not ours.
var client = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// FetchStatus asks the sidecar whose admin port is at address (HOST:PORT) for its report.
func FetchStatus(ctx context.Context, address string) (status.Report, error) {
	var report status.Report
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+statusPath, nil)
	if err != nil {
		return report, err
	}
	response, err := client.Do(request)
	if err != nil {
		return report, fmt.Errorf("no sidecar's admin port answers: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return report, fmt.Errorf("%s answered %s", request.URL, response.Status)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxReport)).Decode(&report); err != nil {
		return report, fmt.Errorf("%s is not a sidecar's report: %w", request.URL, err)
	}
	if report.Site == "" {
		return report, fmt.Errorf("%s is not a sidecar's report: it names no site", request.URL)
	}
	return report, nil
}
