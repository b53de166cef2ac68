package link

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

const (
	keyPrefix  = "outrigger-key-v1:"
	keySize    = 32
	maxKeyFile = 4096
)

// Key is the secret that all sidecars of a mesh share. Only Text reveals it: the secret sits behind a pointer to a
// string, which fmt and encoding/json do not follow into an unexported field.
type Key struct {
	secret *string
}

// NewKey returns a random key.
func NewKey() Key {
	secret := make([]byte, keySize)
	_, _ = rand.Read(secret) // documented never to fail
	return Key{new(string(secret))}
}

// Text returns the one line of a key file.
func (k Key) Text() string {
	return keyPrefix + hex.EncodeToString([]byte(*k.secret))
}

// ReadKeyFile reads a file that holds the output of `outrigger keygen`. Its errors name the flag and the path.
func ReadKeyFile(path string) (_ Key, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("--key-file %s: %w", path, err)
		}
	}()
	file, err := os.Open(path)
	if err != nil {
		return Key{}, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxKeyFile))
	if err != nil {
		return Key{}, err
	}
	return ParseKey(text)
}

// ParseKey reads a key as editors and shells save it. Its errors never quote the text.
func ParseKey(text []byte) (Key, error) {
	words := strings.Fields(withoutByteOrderMark(text))
	if len(words) == 0 {
		return Key{}, errors.New("the file is empty: make a key with `outrigger keygen`")
	}
	digits, ok := strings.CutPrefix(words[0], keyPrefix)
	if !ok {
		return Key{}, fmt.Errorf("not a mesh key, which starts with %q: make one with `outrigger keygen`", keyPrefix)
	}
	if len(words) > 1 {
		return Key{}, errors.New("the file must hold one key, on one line, and nothing else")
	}
	secret, err := hex.DecodeString(digits)
	if err != nil || len(secret) != keySize {
		return Key{}, fmt.Errorf("the key is damaged: want %d hexadecimal digits after %q, found %d characters",
			2*keySize, keyPrefix, len(digits))
	}
	return Key{new(string(secret))}, nil
}

// withoutByteOrderMark also narrows UTF-16, which is what `>` writes in Windows PowerShell. A key is ASCII.
func withoutByteOrderMark(text []byte) string {
	for _, utf16 := range []string{"\xff\xfe", "\xfe\xff"} {
		if rest, ok := bytes.CutPrefix(text, []byte(utf16)); ok {
			return strings.ReplaceAll(string(rest), "\x00", "")
		}
	}
	return strings.TrimPrefix(string(text), "\ufeff")
}
