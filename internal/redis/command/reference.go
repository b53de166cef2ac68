package command

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A family is the rules for one kind of value.
type family struct {
	title string
	rules map[string]*Rule
}

var families = []family{
	{"Keys, databases, messages and functions", keyRules}, {"Strings, bitmaps and HyperLogLogs", stringRules},
	{"Hashes", hashRules}, {"Sets", setRules}, {"Sorted sets and geo", sortedSetRules}, {"Lists", listRules},
	{"Streams", streamRules}, {"Arrays and vector sets", elementRules},
}

// Reference returns the rules and refusals as Markdown tables.
func Reference() string {
	var b strings.Builder
	for _, f := range families {
		ships := map[string]string{}
		for name, rule := range f.rules {
			ships[name] = rule.Ships
		}
		writeTable(&b, f.title, "What reaches the other sites", ships)
	}
	writeTable(&b, "Refused", "Why", refusals)
	return b.String()
}

// writeTable has one row for all the commands with the same text.
func writeTable(b *strings.Builder, title, heading string, texts map[string]string) {
	fmt.Fprintf(b, "\n## %s\n\n| Commands | %s |\n|---|---|\n", title, heading)
	var order []string
	rows := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		text := texts[name]
		if rows[text] == nil {
			order = append(order, text)
		}
		rows[text] = append(rows[text], "`"+strings.ToUpper(strings.ReplaceAll(name, "|", " "))+"`")
	}
	for _, text := range order {
		fmt.Fprintf(b, "| %s | %s%s. |\n", strings.Join(rows[text], ", "), strings.ToUpper(text[:1]), text[1:])
	}
}
