// Package testbed runs real stores and sidecars as child processes on loopback, breaks the links between
// them, and reads the stores directly. The tests, the benchmark, the chaos harness and the demo stand on it.
package testbed
