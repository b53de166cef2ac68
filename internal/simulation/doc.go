// Package simulation tests the real capture, log, merge and apply code against a
// model store, with a seeded network, clock and crashes. It has only tests.
package simulation
