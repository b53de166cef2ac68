// Package script captures what Lua scripts and functions write. It wraps their
// source so that redis.call and redis.pcall record each write and its reply, and
// so that the record comes back with the script's own result or error.
//
// The user's code keeps its line numbers: a few words go before its first line,
// and the rest of the wrapper on one line after its last.
package script

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"

	"github.com/outrigger/outrigger/internal/redis/command"
)

// ShadowPrefix starts the names of wrapped libraries and their functions.
const ShadowPrefix = command.Internal + "_"

// A Dialect is what the wrapper must know of a store.
type Dialect struct {
	Commands *command.Table
	// Expiry, if set, is Lua that returns the expiry of k, for lack of PEXPIRETIME.
	Expiry     string
	TouchedKey string
}

//go:embed wrapper.lua.tmpl
var wrapperSource string

var wrapper = template.Must(template.New("").Parse(wrapperSource))

// parts are the template's inputs. None of them is the user's text.
type parts struct {
	Dialect
	Internal, Marker, Prefix string
	// Line is the wrapper's own line, and FirstLine the user's first.
	Line, FirstLine int
	Library         bool
	// Specs has the commands that the source spells out, in the way that it does.
	Specs   []spec
	Refused string
	// These say which helpers are needed.
	Probes, Hides, Escapes bool
	LoadFields             []string
}

type spec struct{ Spelling, Lua string }

// Wrap returns the source of a script that records its writes.
func Wrap(d Dialect, source string) string {
	shebang, body := "", source
	if strings.HasPrefix(source, "#!") {
		end := strings.IndexByte(source, '\n') + 1
		if end == 0 {
			return source // the store refuses it
		}
		shebang, body = source[:end], source[end:]
	}
	return assemble(parts{Dialect: d}, shebang, body)
}

// Shadow returns a library whose functions record their writes.
func Shadow(d Dialect, name, code string) string {
	_, body, _ := strings.Cut(code, "\n")
	return assemble(parts{Dialect: d, Library: true}, "#!lua name="+ShadowPrefix+name+"\n", body)
}

func assemble(p parts, shebang, body string) string {
	source := scan(body)
	p.Internal, p.Marker, p.Prefix = command.Internal, marker, ShadowPrefix
	p.FirstLine = 1 + strings.Count(shebang, "\n")
	p.Line = p.FirstLine + source.lineEnds + 1
	p.Escapes = source.names["_G"] || source.names["getfenv"] || source.names["loadstring"] || source.names["load"]
	for _, field := range loadFields {
		if source.names[field] {
			p.LoadFields = append(p.LoadFields, field)
		}
	}
	for _, word := range slices.Sorted(maps.Keys(source.words)) {
		if c := p.Commands.Lookup([][]byte{[]byte(word)}); c != nil {
			p.addSpec(word, c)
		}
	}
	for _, c := range p.Commands.All() {
		if c.StoreWrites && (c.Kind == command.Refused || c.Kind == command.Write && c.Rule.Wipes != nil) && isWord(c.Name) {
			p.Refused += " " + c.Name
		}
	}
	return shebang + p.render("head") + " " + source.text + "\n" + p.render("tail")
}

// loadFields are what a library may use of redis while it loads.
var loadFields = []string{
	"log", "setresp", "LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING",
	"REDIS_VERSION", "REDIS_VERSION_NUM", "VALKEY_VERSION", "VALKEY_VERSION_NUM", "SERVER_NAME",
}

// How the wrapper treats a command. It treats one that it has no spec for as
// general, which is right for all but costs more.
const (
	passes = iota
	// singleKey is a write of its first argument, and creating is one that may create it.
	singleKey
	creating
	// general is any command at all. secondCreating is one that may create its second key.
	general
	secondCreating
	hides
)

func (p *parts) addSpec(spelling string, c *command.Command) {
	var lua string
	switch {
	case c.Kind == command.Read && slices.Contains([]string{"keys", "scan", "dbsize", "randomkey"}, c.Name):
		p.Hides, lua = true, fmt.Sprint(hides)
	case c.Kind == command.Read:
		lua = fmt.Sprint(passes)
	case c.Kind != command.Write || c.Rule.Wipes != nil:
		return
	case c.Rule.Creates == 2:
		lua = fmt.Sprint(secondCreating)
	case !c.SingleKey():
		lua = fmt.Sprint(general)
	default:
		lua = fmt.Sprint(singleKey + c.Rule.Creates)
		if pre, post := p.probe(c.Rule.Pre), p.probe(c.Rule.Post); pre != post {
			p.Probes, lua = true, fmt.Sprintf("{%s,%s,%s}", lua, pre, post)
		}
	}
	p.Specs = append(p.Specs, spec{spelling, lua})
}

func (p *parts) probe(probe *command.Probe) string {
	if probe == nil || probe.Command == command.ReadFieldExpiry && p.Commands.Named("hpexpiretime") == nil {
		return "false"
	}
	words := "false"
	if probe.Words != nil {
		words = "' " + strings.Join(probe.Words, " ") + " '"
	}
	return fmt.Sprintf("{'%s',%d,%d,%s}", probe.Command, probe.Form, probe.From, words)
}

// render puts a part of the template on one line, without its comments.
func (p *parts) render(name string) string {
	var text strings.Builder
	if err := wrapper.ExecuteTemplate(&text, name, p); err != nil {
		panic(err) // the template is constant
	}
	var lines []string
	for line := range strings.Lines(text.String()) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "--") {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, " ")
}
