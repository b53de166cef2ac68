package redisproxy

import (
	"strconv"
	"strings"
)

// info handles INFO, whose counts would include the sidecar's keys and lanes, and miss its clients.
func (c *client) info(r *request) bool {
	if c.tx == nil && !c.joinShared() {
		return false
	}
	if c.rights().internal {
		return c.forwardWith(r, slot{finish: finishInfo, post: 1}, r.Raw, countInternal)
	}
	return c.forwardWith(r, slot{finish: finishInfo}, r.Raw)
}

func finishInfo(l *lane, s *slot, r replies) {
	if r.main.IsError() {
		s.client.reply(r.main)
		return
	}
	var text strings.Builder
	for line := range strings.Lines(string(r.main.Text())) {
		name, value, _ := strings.Cut(line, ":")
		digits, isDB := strings.CutPrefix(name, "db")
		switch db, err := strconv.ParseUint(digits, 10, 32); {
		case name == "connected_clients":
			line = name + ":" + addTo(value, l.proxy.count(func(c *client) bool { return c.own == nil })-int64(len(l.proxy.shared)))
		case name == "blocked_clients":
			line = name + ":" + addTo(value, l.proxy.count((*client).blocked))
		case isDB && err == nil:
			value = addTo(strings.TrimPrefix(value, "keys="), -l.internalKeys(uint32(db), r))
			if line = name + ":keys=" + value; value[0] == '0' {
				continue
			}
		}
		text.WriteString(line)
	}
	s.client.reply(withText(r.main, text.String()))
}

// addTo changes the count that starts a text.
func addTo(text string, n int64) string {
	rest := strings.TrimLeft(text, "0123456789")
	count, _ := strconv.ParseInt(text[:len(text)-len(rest)], 10, 64)
	return strconv.FormatInt(max(count+n, 0), 10) + rest
}

func (p *Proxy) count(matches func(*client) bool) (n int64) {
	for c := range p.clients {
		if matches(c) {
			n++
		}
	}
	return n
}
