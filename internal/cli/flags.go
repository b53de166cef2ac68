package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/outrigger/outrigger/internal/node"
	"github.com/outrigger/outrigger/internal/redis"
)

// badFlag names the flag and its value before a cause. With no cause it returns nil.
func badFlag(name, value string, cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("--%s %q: %w", name, value, cause)
}

// trimmed forgives the spaces and spare commas of a list such as "east, west,".
func trimmed(list []string) []string {
	var items []string
	for _, item := range list {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// siteName keeps names safe to put in file names, member names and tables.
var siteName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

func checkSites(own string, sites []string) error {
	list := strings.Join(sites, ",")
	for i, site := range sites {
		if !siteName.MatchString(site) {
			return badFlag("sites", list, fmt.Errorf("%q is not a site name: want up to 63 letters, digits, '.', '_' or '-', starting with a letter or digit", site))
		}
		if slices.Contains(sites[:i], site) {
			return badFlag("sites", list, fmt.Errorf("%s is listed twice", site))
		}
	}
	if !slices.Contains(sites, own) {
		return badFlag("site", own, fmt.Errorf("not in --sites %s", list))
	}
	return nil
}

func checkStore(store string) error {
	_, err := redis.NewServer(store, &tls.Config{MinVersion: tls.VersionTLS12})
	return err
}

func parseVia(entries []string, own string, sites []string) (map[string]string, error) {
	via := map[string]string{}
	for _, entry := range entries {
		site, address, ok := strings.Cut(entry, "=")
		var err error
		switch {
		case !ok:
			err = errors.New("want SITE=HOST:PORT")
		case site == own || !slices.Contains(sites, site):
			err = fmt.Errorf("%s is not one of the other sites in --sites", site)
		case via[site] != "":
			err = fmt.Errorf("%s already has the address %s", site, via[site])
		default:
			err = checkDialAddress(address)
		}
		if err != nil {
			return nil, badFlag("via", entry, err)
		}
		via[site] = address
	}
	return via, nil
}

func parseLogSize(text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || size < node.MinLogSize || size > math.MaxInt64 {
		return 0, badFlag("max-log-size", text, fmt.Errorf("want a size such as 10GiB, of at least %s", humanize.IBytes(node.MinLogSize)))
	}
	return int64(size), nil
}

func checkBindAddress(address string) error {
	_, err := portOf(address)
	return err
}

func checkDialAddress(address string) error {
	port, err := portOf(address)
	if err == nil && (port == 0 || isWildcard(address)) {
		return errors.New("want a host and a port that can be dialed")
	}
	return err
}

func portOf(address string) (uint64, error) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil || strings.ContainsAny(host, "/ @") {
		return 0, errors.New("want HOST:PORT")
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return 0, errors.New("want a port number of at most 65535")
	}
	return port, nil
}

func isWildcard(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return host == "" || net.ParseIP(host).IsUnspecified()
}
