package link

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	text := NewKey().Text()
	wide := strings.Join(strings.Split(text+"\r\n", ""), "\x00")
	for name, saved := range map[string]string{
		"bare":              text,
		"blank lines":       "\n\n  " + text + " \n\n",
		"BOM and CRLF":      "\ufeff" + text + "\r\n",
		"UTF-16":            "\xff\xfe" + wide + "\x00",
		"UTF-16 big-endian": "\xfe\xff\x00" + wide,
	} {
		key, err := ParseKey([]byte(saved))
		require.NoError(t, err, name)
		assert.Equal(t, text, key.Text(), name)
	}
}

func TestABadKeyFileIsExplainedAndNeverQuoted(t *testing.T) {
	text := NewKey().Text()
	digits := strings.TrimPrefix(text, keyPrefix)
	path := filepath.Join(t.TempDir(), "mesh.key")
	for saved, want := range map[string]string{
		"\r\n":                   "empty",
		digits:                   "not a mesh key",
		text + "\n" + text:       "one key",
		text[:len(text)-2]:       "found 62 characters",
		text[:len(text)-1] + "z": "damaged",
	} {
		require.NoError(t, os.WriteFile(path, []byte(saved), 0o600))
		_, err := ReadKeyFile(path)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, path)
		assert.NotContains(t, err.Error(), digits[:8])
	}
}

func TestPrintingAKeyHidesIt(t *testing.T) {
	key := Key{new("the secret")}
	for _, verb := range []string{"%v", "%+v", "%#v", "%s"} {
		assert.NotContains(t, fmt.Sprintf(verb, Config{Key: key}), "the secret")
	}
}
