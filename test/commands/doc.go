// Package commands tests every command of real stores through real sidecars.
package commands
