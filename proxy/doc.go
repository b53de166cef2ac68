// Package proxy is the client port. Each sub-package speaks one store's protocol,
// and loop is the event loop that they run on.
package proxy
