package http2

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

func postWith(name, value string) []string {
	pairs := post()
	pairs[slices.Index(pairs, name)+1] = value
	return pairs
}

func TestAMalformedRequestEndsOnlyItsStreamAndReachesNoHandler(t *testing.T) {
	const malformed = "RST_STREAM PROTOCOL_ERROR"
	for name, c := range map[string]struct {
		head []string
		want string
	}{
		"transfer-encoding":       {post("transfer-encoding", "chunked"), malformed},
		"two lengths":             {post("content-length", "0", "content-length", "1"), malformed},
		"a signed length":         {post("content-length", "+0"), malformed},
		"a length with no body":   {post("content-length", "5"), malformed},
		"LF in a value":           {post("a", "1\nb: 2"), malformed},
		"a folded value":          {post("a", "1\r\n 2"), malformed},
		"a space in a name":       {post("a b", "1"), malformed},
		"a colon in a name":       {post("a:b", "1"), malformed},
		"no name":                 {post("", "1"), malformed},
		"a capital in a name":     {post("Host", "other"), malformed},
		"connection":              {post("connection", "close"), malformed},
		"upgrade":                 {post("upgrade", "h2c"), malformed},
		"te":                      {post("te", "gzip"), malformed},
		"two hosts":               {post("host", "a", "host", "b"), malformed},
		"a method in lower case":  {postWith(":method", "get"), malformed},
		"a space in the method":   {postWith(":method", "GET /other"), malformed},
		"a space in the path":     {postWith(":path", "/ HTTP/1.1"), malformed},
		"a URL for a path":        {postWith(":path", "http://other/"), malformed},
		"no path":                 {post()[:6], malformed},
		"no authority":            {postWith(":authority", ""), malformed},
		"a user in the authority": {postWith(":authority", "me@api"), malformed},
		"another scheme":          {postWith(":scheme", "ftp"), malformed},
		"two paths":               {post(":path", "/other"), malformed},
		"a late pseudo-header":    {append([]string{"a", "1"}, post()...), malformed},
		":protocol":               {post(":protocol", "websocket"), malformed},
		"CONNECT":                 {[]string{":method", "CONNECT", ":authority", "api:80"}, "HEADERS 501"},
		"a large list":            {post("a", strings.Repeat("x", MaxHead)), "HEADERS 431"},
		"a list that expands":     {post(slices.Repeat([]string{"a", strings.Repeat("x", 2000)}, 900)...), "HEADERS 431"},
		"many fields":             {post(slices.Repeat([]string{"a", "1"}, maxFields+1)...), "HEADERS 431"},
	} {
		t.Run(name, func(t *testing.T) {
			var handled, refused atomic.Int32
			p := serve(t, Server{Refused: func(int, error) { refused.Add(1) }}, func(s message.Stream) {
				handled.Add(1)
				readWhole(s)
			})
			p.head(1, true, c.head...)
			p.want(c.want)
			p.head(3, true, post()...)
			if p.want("HEADERS 200"); handled.Load() != 1 || refused.Load() != 1 {
				t.Errorf("%d were handled and %d refused", handled.Load(), refused.Load())
			}
		})
	}
}

func TestAFaultWithinAStreamEndsOnlyThat(t *testing.T) {
	for name, c := range map[string]struct {
		send func(*peer)
		code h2.ErrCode
	}{
		"too long a body":        {func(p *peer) { p.data(1, false, strings.Repeat("x", maxFrame)) }, h2.ErrCodeProtocol},
		"too short a body":       {func(p *peer) { p.data(1, true, "x") }, h2.ErrCodeProtocol},
		"trailers that go on":    {func(p *peer) { p.head(1, false, "a", "1") }, h2.ErrCodeProtocol},
		"a path in the trailers": {func(p *peer) { p.data(1, false, "xx"); p.head(1, true, ":path", "/") }, h2.ErrCodeProtocol},
		"data after the end":     {func(p *peer) { p.data(1, true, "xx"); p.data(1, false, "x") }, h2.ErrCodeStreamClosed},
		"an update of nothing":   {func(p *peer) { _ = p.WriteWindowUpdate(1, 0) }, h2.ErrCodeProtocol},
		"a window past 2^31":     {func(p *peer) { _ = p.WriteWindowUpdate(1, maxWindow) }, h2.ErrCodeFlowControl},
	} {
		t.Run(name, func(t *testing.T) {
			p := serve(t, Server{}, hold)
			p.head(1, false, post("content-length", "2")...)
			c.send(p)
			p.want("RST_STREAM " + c.code.String())
			p.sync()
		})
	}
}

func TestAFaultOfTheConnectionEndsItWithItsCode(t *testing.T) {
	raw := func(kind h2.FrameType, flags h2.Flags, id uint32, payload string) func(*peer) {
		return func(p *peer) { _ = p.WriteRawFrame(kind, flags, id, []byte(payload)) }
	}
	flood := func(first, each func(*peer)) func(*peer) {
		return func(p *peer) {
			first(p)
			for range maxChatter + 1 {
				each(p)
			}
		}
	}
	open := func(p *peer) { p.head(3, false, post()...) }
	for name, c := range map[string]struct {
		send func(*peer)
		code h2.ErrCode
	}{
		"an even stream":           {func(p *peer) { p.head(2, true, post()...) }, h2.ErrCodeProtocol},
		"a lower stream":           {func(p *peer) { open(p); p.head(1, true, post()...) }, h2.ErrCodeProtocol},
		"data on an idle stream":   {raw(h2.FrameData, 0, 1, "x"), h2.ErrCodeProtocol},
		"a stray CONTINUATION":     {raw(h2.FrameContinuation, 0, 1, ""), h2.ErrCodeProtocol},
		"too much padding":         {raw(h2.FrameHeaders, h2.FlagHeadersPadded, 1, "\x09"), h2.ErrCodeProtocol},
		"a push":                   {raw(h2.FramePushPromise, h2.FlagPushPromiseEndHeaders, 1, "\x00\x00\x00\x02"), h2.ErrCodeProtocol},
		"a setting out of range":   {func(p *peer) { _ = p.WriteSettings(h2.Setting{ID: h2.SettingMaxFrameSize, Val: 1}) }, h2.ErrCodeProtocol},
		"a short PING":             {raw(h2.FramePing, 0, 0, "x"), h2.ErrCodeFrameSize},
		"too large a frame":        {raw(h2.FrameData, 0, 1, strings.Repeat("x", maxFrame+1)), h2.ErrCodeFrameSize},
		"an index past the table":  {raw(h2.FrameHeaders, h2.FlagHeadersEndHeaders, 1, "\xfe"), h2.ErrCodeCompression},
		"a window past 2^31":       {func(p *peer) { _ = p.WriteWindowUpdate(0, maxWindow) }, h2.ErrCodeFlowControl},
		"a block past the limit":   {flood(raw(h2.FrameHeaders, 0, 1, ""), raw(h2.FrameContinuation, 0, 1, strings.Repeat("x", maxFrame))), h2.ErrCodeEnhanceYourCalm},
		"endless CONTINUATION":     {flood(raw(h2.FrameHeaders, 0, 1, ""), raw(h2.FrameContinuation, 0, 1, "")), h2.ErrCodeEnhanceYourCalm},
		"endless empty DATA":       {flood(open, raw(h2.FrameData, 0, 3, "")), h2.ErrCodeEnhanceYourCalm},
		"endless PRIORITY":         {flood(open, raw(h2.FramePriority, 0, 3, "\x00\x00\x00\x00\x01")), h2.ErrCodeEnhanceYourCalm},
		"endless SETTINGS":         {flood(open, raw(h2.FrameSettings, 0, 0, "")), h2.ErrCodeEnhanceYourCalm},
		"endless frames of no use": {flood(open, raw(0xee, 0, 0, "")), h2.ErrCodeEnhanceYourCalm},
		"rapid resets": {func(p *peer) {
			for i := range uint32(maxResets + 1) {
				p.head(2*i+1, true, post()...)
				_ = p.WriteRSTStream(2*i+1, h2.ErrCodeCancel)
			}
		}, h2.ErrCodeEnhanceYourCalm},
	} {
		t.Run(name, func(t *testing.T) {
			p := serve(t, Server{}, hold)
			c.send(p)
			p.want("GOAWAY "+c.code.String(), "closed: EOF")
		})
	}
}

func TestAClientThatReadsNoAnswersToItsPingsIsCutOff(t *testing.T) {
	near, far := net.Pipe() // which holds nothing, unlike a socket
	p, refused := newPeer(t, near), make(chan error, 1)
	p.start(Server{Refused: func(_ int, cause error) { refused <- cause }}, hold, wire.New(far))
	for range 2*maxControl + 10 { // the one write that is stuck may have taken up to half
		_ = p.WritePing(false, [8]byte{})
	}
	near.Close()
	select {
	case cause := <-refused:
		if !strings.Contains(cause.Error(), "ENHANCE_YOUR_CALM") {
			t.Error(cause)
		}
	case <-time.After(patience):
		t.Error("the client was not cut off")
	}
}

func TestAStreamPastTheLimitIsRefused(t *testing.T) {
	p := serve(t, Server{}, hold)
	for i := range uint32(MaxStreams) {
		p.head(2*i+1, true, post()...)
	}
	p.sync()
	p.head(2*MaxStreams+1, true, post()...)
	p.want("RST_STREAM REFUSED_STREAM")
	_ = p.WriteRSTStream(1, h2.ErrCodeCancel)
	p.head(2*MaxStreams+3, true, post()...)
	p.sync()
}

func TestWhatAHandlerDoesNotReadIsBoundedByTheWindows(t *testing.T) {
	p := serve(t, Server{}, hold)
	fill := func(id uint32) {
		p.head(id, false, post()...)
		for range streamWindow / maxFrame {
			p.data(id, false, strings.Repeat("x", maxFrame))
		}
	}
	fill(1)
	p.sync()
	p.data(1, false, "x")
	p.want("RST_STREAM FLOW_CONTROL_ERROR")
	for i := range uint32(connWindow/streamWindow + 1) {
		fill(2*i + 3)
	}
	p.want("GOAWAY FLOW_CONTROL_ERROR")
}

func TestConnectionsShareABudgetAndGiveItBack(t *testing.T) {
	budget := wire.NewBudget(1)
	open := func() *peer {
		p, socket := connect(t)
		socket.ChargeTo(budget)
		p.start(Server{}, hold, socket)
		p.head(1, false, post()...)
		p.data(1, false, "held")
		p.sync()
		return p
	}
	first, second := open(), open()
	second.data(1, false, "more")
	second.want("RST_STREAM ENHANCE_YOUR_CALM")
	first.data(99, false, "on no stream")
	first.want("GOAWAY PROTOCOL_ERROR")
	for deadline := time.Now().Add(time.Minute); budget.Spent(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("what has ended still counts")
		}
	}
}

func TestAResponseKeepsWithinTheClientsWindow(t *testing.T) {
	window := func(size uint32) h2.Setting { return h2.Setting{ID: h2.SettingInitialWindowSize, Val: size} }
	p := serve(t, Server{}, func(s message.Stream) { _ = s.Respond(message.Text(200, "abcdefg")) }, window(2))
	p.head(1, true, post()...)
	p.want("HEADERS 200", "DATA ab")
	_ = p.WriteSettings(window(0)) // which takes the window below nothing
	_ = p.WriteWindowUpdate(1, 3)
	p.want("DATA c")
	p.sync()
	_ = p.WriteSettings(window(100))
	p.want("DATA defg")
}

func TestABodyEndsOnceWhetherOrNotItsLastPieceHasLeft(t *testing.T) {
	p := serve(t, Server{}, func(s message.Stream) {
		response := message.Text(200, "whole")
		if body := s.Request().Body; body != nil {
			response.Body, response.Length = body, message.UnknownLength
		}
		_ = s.Respond(response)
	})
	p.head(1, false, post()...)
	p.data(1, false, "early")
	p.want("HEADERS 200", "DATA early")
	p.data(1, true, "")
	p.want("DATA ")
	for id := uint32(3); id < 99; id += 2 {
		p.head(id, true, post()...)
		p.want("HEADERS 200")
		var body []byte
		for ended := false; !ended; {
			frame, err := p.ReadFrame()
			data, ok := frame.(*h2.DataFrame)
			if !ok || data.StreamID != id {
				t.Fatalf("stream %d got %v, %v", id, frame, err)
			}
			body, ended = append(body, data.Data()...), data.StreamEnded()
		}
		if string(body) != "whole" {
			t.Fatalf("stream %d got %q", id, body)
		}
	}
	p.sync()
}

func TestAnEarlyAnswerStopsTheRequestAndNoAnswerResetsIt(t *testing.T) {
	p := serve(t, Server{}, func(s message.Stream) {
		if s.Request().Target == "/" {
			_ = s.Respond(message.Text(403, ""))
		}
	})
	p.head(1, false, post()...)
	p.want("HEADERS 403", "RST_STREAM NO_ERROR")
	p.data(1, false, "crossed the reset")
	p.head(1, true, "so-did", "this")
	p.head(3, true, postWith(":path", "/other")...)
	p.want("RST_STREAM INTERNAL_ERROR")
}

func TestALeavingServerFinishesWhatWasOnItsWayAndNamesTheLastStream(t *testing.T) {
	leaving, leave := context.WithCancel(t.Context())
	p := serve(t, Server{Leaving: leaving}, readWhole)
	p.head(1, false, post()...)
	p.sync()
	leave()
	var last []uint32
	for len(last) < 2 {
		switch frame, err := p.ReadFrame(); f := frame.(type) {
		case nil:
			t.Fatal(err)
		case *h2.GoAwayFrame:
			last = append(last, f.LastStreamID)
		case *h2.PingFrame:
			_ = p.WritePing(true, f.Data)
		}
	}
	if fmt.Sprint(last) != fmt.Sprint([]uint32{maxStreamID, 1}) {
		t.Errorf("GOAWAY named the streams %v", last)
	}
	p.head(3, true, post()...)
	p.sync()
	p.data(1, true, "")
	p.want("HEADERS 200", "closed: EOF")
}
