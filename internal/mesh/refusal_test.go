package mesh

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/internal/link"
)

func TestRefusedSidecarGetsNothingAndBothEndsSaySo(t *testing.T) {
	for cause, mistake := range map[string]func(*Config){
		"wrong mesh key":                 func(c *Config) { c.Key = link.NewKey() },
		"they must be the same":          func(c *Config) { c.Sites = []string{"a", "b", "c"} },
		"two live sidecars claim site a": func(c *Config) { c.Site = "a" },
	} {
		t.Run(cause, func(t *testing.T) {
			simulate(t, "a,b", func(t *testing.T, w *world) {
				a, b := w.start("a"), w.start("b", mistake)
				a.write(10)
				time.Sleep(50 * time.Second)

				for _, s := range []*sidecar{a, b} {
					assert.Len(t, s.config.Logs.Logs(), 1)
					assert.Len(t, s.Status().Members, 1)
					assert.Contains(t, s.problems(), cause)
					assert.Equal(t, 1, strings.Count(s.output.String(), cause), "logged once, for all the attempts")
				}

				require.NoError(t, b.Close())
				b = w.start("b")
				within(t, 15*time.Second, "the mended mesh", func() bool { return b.hasAllOf(a) && a.problems() == "[]" })
			})
		})
	}
}

func TestPlaintextGetsNothing(t *testing.T) {
	simulate(t, "a,b", func(t *testing.T, w *world) {
		a := w.start("a")
		a.write(10)
		conn, err := w.network.Host("b").Dial(t.Context(), "a:7946")
		require.NoError(t, err)
		defer conn.Close()
		_, err = io.WriteString(conn, "PING\r\n")
		require.NoError(t, err)

		answer, err := io.ReadAll(conn)
		require.NoError(t, err)
		assert.Empty(t, answer)
		assert.Contains(t, a.problems(), "does not speak TLS")
	})
}

func TestSecondSidecarOfASiteIsSeenThroughAThird(t *testing.T) {
	simulate(t, "a,b", func(t *testing.T, w *world) {
		a, b := w.start("a"), w.start("b")
		twin := w.start("b", func(c *Config) { c.Listen, c.Own.Epoch = "b:8000", 2 })
		time.Sleep(20 * time.Second)
		for _, s := range []*sidecar{a, b, twin} {
			assert.Contains(t, s.problems(), "two live sidecars claim site b")
		}
	})
}
