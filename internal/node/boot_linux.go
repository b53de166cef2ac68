package node

import (
	"os"
	"strings"
)

// bootID changes when the machine restarts.
func bootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
}
