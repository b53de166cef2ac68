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

// A wrapped script takes one more argument, after its own, that says whether
// its database may have deadlines. If not, it reads no expiries.
const (
	Timed   = "t"
	Untimed = "u"
)

// A Dialect is what the wrapper must know of a store.
type Dialect struct {
	Commands *command.Table
	// Expiry, if set, is Lua that returns the expiry of k, for lack of PEXPIRETIME.
	// It marks a store before 7.0, whose scripts also differ in their errors and take no varargs.
	Expiry                   string
	PositionsKey, TouchedKey string
}

//go:embed wrapper.lua.tmpl
var wrapperSource string

var wrapper = template.Must(template.New("").Funcs(template.FuncMap{
	"Internal": constant(command.Internal), "Marker": constant(marker), "Prefix": constant(ShadowPrefix), "Timed": constant(Timed),

	"ReadsKey": constant(readsKey), "Creates": constant(creates), "ReadsAny": constant(readsAny), "Pairs": constant(pairs),
	"CreatesSecond": constant(createsSecond), "Any": constant(writesAny), "Selects": constant(selects),
	"Lists": constant(lists), "Refused": constant(refused), "Kinds": constant(kinds),

	"OfKey": constant(command.OfKey), "OfArguments": constant(command.OfArguments), "OfFields": constant(command.OfFields),
	"OfFirstEntry": constant(command.OfFirstEntry), "OfStream": constant(command.OfStream), "WordsWithin": constant(command.WordsWithin),
}).Parse(wrapperSource))

func constant[T any](value T) func() T { return func() T { return value } }

// parts are the template's inputs. The only user's text in them is plain names.
type parts struct {
	Dialect
	Library bool
	// Line is the wrapper's own line, and FirstLine the user's first.
	Line, FirstLine int
	// Shadowed are the globals that the user's code gets stand-ins for.
	Shadowed string
	// Fields of the redis table are copied, or all of them if Whole. LoadFields are for a library while it loads.
	Fields, LoadFields []string
	// Protects says that the code may use redis.pcall. The others are as in source.
	Protects, Whole, Server, Escapes bool
	// Metatables says that its result may have some.
	Metatables bool

	Specs     []spec
	Catalogue string
	Probes    []probes

	has           [kinds]bool
	setsDeadlines bool
}

func cutShebang(source string) (shebang, body string) {
	if !strings.HasPrefix(source, "#!") {
		return "", source
	}
	end := strings.IndexByte(source, '\n') + 1
	return source[:end], source[end:]
}

// inert returns a script that compiles, or fails to, just as source does, and runs none of it.
func inert(source string) string {
	shebang, body := cutShebang(source)
	if strings.HasPrefix(body, "#!") && shebang == "" {
		return source // all of it is a shebang, which the store refuses
	}
	if scan(body).reopens {
		// Stores before 7.0 paste a script into a function, and would run what it puts outside.
		body += "\n)"
	}
	return shebang + "do return redis.error_reply('UNPARSED Outrigger cannot parse this script') end " + body
}

// wrap gives s the source of a script that records its writes.
func (s *Script) wrap(d Dialect) {
	shebang, body := cutShebang(s.source)
	code, p := scan(body), parts{Dialect: d}
	if code.broken || strings.HasPrefix(body, "#!") {
		s.Wrapped = s.Inert()
		return
	}
	s.Wrapped = p.assemble(shebang, &code)
	s.SetsDeadlines, s.calls = p.setsDeadlines, code.calls
}

// Shadow returns a library whose functions record their writes.
func Shadow(d Dialect, name, library string) string {
	_, body := cutShebang(library)
	code, p := scan(body), parts{Dialect: d, Library: true}
	return p.assemble(shadowShebang+name+"\n", &code)
}

const shadowShebang = "#!lua name=" + ShadowPrefix

// loadFields are what a library may use of redis while it loads.
var loadFields = []string{
	"log", "setresp", "LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING",
	"REDIS_VERSION", "REDIS_VERSION_NUM", "VALKEY_VERSION", "VALKEY_VERSION_NUM", "SERVER_NAME",
}

func (p *parts) assemble(shebang string, code *source) string {
	p.FirstLine = 1 + strings.Count(shebang, "\n")
	p.Line = p.FirstLine + code.lineEnds + 1
	p.Metatables = code.metatables || code.escapes
	if text, ok := p.fix(code); ok && !p.Library {
		return shebang + p.render("fixed head") + " " + text + "\n" + p.render("fixed tail")
	}
	p.Protects, p.Whole, p.Server, p.Escapes = code.whole || code.fields["pcall"], code.whole, code.server, code.escapes
	if p.Shadowed = "redis,server"; code.escapes {
		p.Shadowed += "," + strings.Join(escapeNames, ",")
	}
	for _, field := range slices.Sorted(maps.Keys(code.fields)) {
		if field != "call" && field != "pcall" && field != "register_function" {
			p.Fields = append(p.Fields, field)
		}
		if slices.Contains(loadFields, field) {
			p.LoadFields = append(p.LoadFields, field)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(code.commands)) {
		if c := p.Commands.Lookup([][]byte{[]byte(name)}); c != nil {
			p.addSpec(name, c)
		}
	}
	if code.dynamic {
		p.Catalogue = p.catalogue()
	}
	return shebang + p.render("head") + "; " + code.withoutTailCalls() + "\n" + p.render("tail")
}

// ExpiryOf returns Lua that reads the expiry of a key through the real redis table, api.
func (p *parts) ExpiryOf(api, key string) string {
	if p.Expiry != "" {
		return fmt.Sprintf("(function(k) local redis=%s %s end)(%s)", api, p.Expiry, key)
	}
	return fmt.Sprintf("%s.pcall('%s',%s)", api, command.ReadExpiry, key)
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
