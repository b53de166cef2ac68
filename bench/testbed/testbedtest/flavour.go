package testbedtest

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
)

// A Flavour is one installed server.
type Flavour struct {
	Name   string // such as "valkey-server-9.1.0"
	Binary string
}

// Flavours lists the default server, and those that `make stores` has put in .tools/stores.
func Flavours(t testing.TB) []Flavour {
	t.Helper()
	binary, err := testbed.FindStoreBinary("")
	require.NoError(t, err)
	flavours := []Flavour{{Name: "default", Binary: binary}}

	root, err := moduleRoot()
	require.NoError(t, err)
	// Valkey installs itself under this name too.
	installed, err := filepath.Glob(filepath.Join(root, ".tools", "stores", "*", "bin", "redis-server"))
	require.NoError(t, err)
	for _, binary := range installed {
		flavours = append(flavours, Flavour{Name: filepath.Base(filepath.Dir(filepath.Dir(binary))), Binary: binary})
	}
	return flavours
}

// EachFlavour runs test as a subtest for every installed server.
func EachFlavour(t *testing.T, test func(t *testing.T, store testbed.StoreOptions)) {
	t.Helper()
	for _, flavour := range Flavours(t) {
		t.Run(flavour.Name, func(t *testing.T) { test(t, testbed.StoreOptions{Binary: flavour.Binary}) })
	}
}
