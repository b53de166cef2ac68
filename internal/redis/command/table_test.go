package command

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/resp"
)

// entry describes a command as COMMAND does, with keys from first to last.
func entry(name string, first, last int64, flags ...string) []byte {
	b := resp.AppendInt(resp.AppendBulk(resp.AppendArray(nil, 6), name), -1)
	return resp.AppendInt(resp.AppendInt(resp.AppendInt(resp.AppendCommand(b, flags...), first), last), 1)
}

func tableOf(t *testing.T, entries ...[]byte) *Table {
	t.Helper()
	entries = append(entries, entry("get", 1, 1, "readonly"))
	table, err := NewTable(append(resp.AppendArray(nil, len(entries)), bytes.Join(entries, nil)...))
	require.NoError(t, err)
	return table
}

func TestACommandWithNoRuleIsNeverTakenForARead(t *testing.T) {
	table := tableOf(t,
		entry("M.GET", 1, 1, "readonly"), entry("M.INFO", 0, 0), entry("M.SET", 1, 2, "write"),
		entry("M.WIPE", 0, 0, "write"), entry("M.ANY", 1, 1, "write", "movablekeys"), entry("M.POP", 1, 1, "write", "blocking"))
	for name, want := range map[string]Kind{"m.get": Read, "m.info": Own, "m.set": Write, "m.wipe": Refused, "m.any": Refused, "m.pop": Refused} {
		require.Equal(t, want, table.Named(name).Kind, name)
	}
}

func TestAValueStandsForLaterWritesToItsKey(t *testing.T) {
	table := tableOf(t, entry("M.SET", 1, 2, "write"), entry("incr", 1, 1, "write"))
	var changed []string
	effects := Effects{Watch: func(c *change.Change) { changed = append(changed, string(c.Key)) }}
	for _, line := range []string{"m.set a b value", "incr a", "incr c"} {
		args := bytes.Fields([]byte(line))
		call := Call{Command: table.Lookup(args), DB: 3, Args: args, Reply: resp.Reply(":1\r\n")}
		call.Capture(&effects)
	}
	require.Equal(t, []change.Key{{DB: 3, Name: "a"}, {DB: 3, Name: "b"}}, effects.ByValue)
	require.Equal(t, []string{"c"}, changed)
}
