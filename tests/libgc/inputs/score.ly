\version "2.24.0"
melody = \relative c'' { \repeat unfold 12 { c8( d e f) g4-. a | <c, e g>2 \tuplet 3/2 { d8 e f } g4\p | } }
\score { \new PianoStaff << \new Staff \melody \new Staff { \clef bass \transpose c c,, \melody } >> }
