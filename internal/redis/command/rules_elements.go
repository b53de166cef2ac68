package command

import (
	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/resp"
)

// Arrays and vector sets have no merge rule. Like a list's edits, theirs run
// everywhere as they ran here, and concurrent ones end as one site's value.
var (
	elementWrite  = &Rule{Ships: shipsCommand, keys: firstKey, Creates: 1, effects: verbatim(change.ListCommand, 1)}
	elementChange = &Rule{Ships: "the command, if it changed something", keys: firstKey, effects: ifDid(verbatim(change.ListCommand, 1))}
)

var elementRules = map[string]*Rule{
	"arset": elementWrite, "armset": elementWrite, "arinsert": elementWrite, "arring": elementWrite,
	"ardel": elementChange, "ardelrange": elementChange, "arseek": elementChange,

	"vadd": {Ships: "the command; with REDUCE, the key by value", keys: firstKey, Creates: 1, effects: vadd},
	// These reply with a boolean in RESP3, which a script's record does not keep.
	"vrem": listEdit, "vsetattr": listEdit,
}

func vadd(c *Call) {
	// Each store may draw its own matrix to reduce vectors with.
	if resp.Is(c.Args[2], "reduce") {
		c.byValue()
	} else {
		c.verbatim(change.ListCommand, 1)
	}
}
