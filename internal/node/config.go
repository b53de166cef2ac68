// Package node wires the stages into one running sidecar.
package node

import (
	"github.com/rs/zerolog"
)

// MinLogSize is the least MaxLogSize.
const MinLogSize = 1 << 20

// Config is what `outrigger run` was told.
type Config struct {
	Site  string
	Sites []string
	// Store is the store's URL. It may hold a password, so it is never logged.
	Store string
	// StorePasswordFile, if set, holds the password in place of the URL.
	StorePasswordFile string
	StoreTLS          TLSFiles
	Listen            string
	ListenTLS         TLSFiles
	Mesh              string
	Advertise         string
	Join              []string
	// Via maps a site to the address to dial it at, whatever it advertises.
	Via             map[string]string
	KeyFile         string
	Admin           string
	Data            string
	MaxLogSize      int64
	SyncAlways      bool
	AllowMassDelete bool
	Version         string
	Logger          zerolog.Logger
}
