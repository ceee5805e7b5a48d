//! Follows constants through the body of a lowered function, to the arguments of its calls.

/// An expression, as far as constant propagation goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Varies,
    /// It is a constant if the function's `parameters`, a bit for each, are. `text` is a hash that tells it from others.
    Fixed {
        text: u64,
        parameters: u64,
    },
}

impl Value {
    const EMPTY: Value = Value::constant(0);

    pub const fn constant(text: u64) -> Value {
        Value::Fixed { text, parameters: 0 }
    }

    fn followed_by(self, next: Value) -> Value {
        match (self, next) {
            (Value::Fixed { text: a, parameters: some }, Value::Fixed { text: b, parameters: more }) => {
                Value::Fixed { text: combine(a, b), parameters: some | more }
            }
            _ => Value::Varies,
        }
    }
}

/// A hash of two hashes. Zero before another leaves it as it is, so a copy of a value equals that value.
pub fn combine(a: u64, b: u64) -> u64 {
    a.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29) ^ b
}

pub struct Call {
    pub callee: usize,
    pub arguments: Box<[Value]>,
}

/// An argument, or the right side of an assignment, that has not ended yet.
struct Open {
    /// The function or the variable.
    name: usize,
    /// For a call, the arguments before this one.
    earlier: Option<Vec<Value>>,
    depth: usize,
    value: Value,
}

/// It is given the words and the punctuation of one function after another. Names are numbers.
#[derive(Default)]
pub struct Flow {
    /// For each name, the count of functions when it was last set, and its value there.
    variables: Vec<(usize, Value)>,
    functions: usize,
    parameters: Vec<usize>,
    open: Vec<Open>,
    depth: usize,
    calls: Vec<Call>,
}

impl Flow {
    /// A word of the head, in the parameter at this position. The last such word is the parameter's name.
    pub fn in_parameter(&mut self, position: usize, name: usize) {
        self.parameters.truncate(position);
        self.parameters.resize(position + 1, name);
    }

    pub fn start_body(&mut self) {
        (self.functions, self.depth) = (self.functions + 1, 0);
        for (position, name) in std::mem::take(&mut self.parameters).into_iter().enumerate().take(64) {
            self.assign(name, Value::Fixed { text: 0, parameters: 1 << position });
        }
    }

    pub fn end_body(&mut self) -> Box<[Call]> {
        self.open.clear();
        self.calls.drain(..).collect()
    }

    pub fn add(&mut self, value: Value) {
        if let [.., open] = &mut *self.open {
            open.value = open.value.followed_by(value);
        }
    }

    /// A name that is no constant. `before` is the punctuation before it, and `after` the rest of its line.
    pub fn name(&mut self, name: usize, is_function: bool, before: u8, after: &[u8]) {
        let (earlier, depth) = match after {
            [b'(', ..] if is_function => (Some(Vec::new()), self.depth + 1),
            // Through its address, it can be called from several places and with anything.
            _ if is_function => {
                self.calls.extend([(); 2].map(|()| Call { callee: name, arguments: Box::default() }));
                return self.add(Value::Varies);
            }
            [b' ', b'=', b' ', ..] if before != b'*' => (None, self.depth),
            _ => {
                let value = match self.variables.get(name) {
                    Some((function, value)) if *function == self.functions => *value,
                    _ => return self.add(Value::Varies),
                };
                let is_changed =
                    matches!(after, [b'+' | b'-', b'+' | b'-', ..] | [b' ', b'%'..=b'/' | b'^' | b'|', b'=', ..])
                        || matches!(after, [b' ', b'<' | b'>', b'<' | b'>', b'=', ..])
                        || matches!(before, b'&' | b'+' | b'-');
                if is_changed {
                    self.assign(name, Value::Varies);
                }
                return self.add(if is_changed { Value::Varies } else { value });
            }
        };
        self.add(Value::Varies);
        self.open.push(Open { name, earlier, depth, value: Value::EMPTY });
    }

    pub fn punctuation(&mut self, byte: u8) {
        match byte {
            b'(' => self.depth += 1,
            b')' | b',' | b';' => {
                self.close(byte);
                self.depth = self.depth.saturating_sub(usize::from(byte == b')'));
            }
            b'[' => self.add(Value::Varies),
            b'=' => {}
            _ => self.add(Value::constant(byte.into())),
        }
    }

    fn close(&mut self, byte: u8) {
        while let Some(mut open) = self.open.pop_if(|open| open.depth >= self.depth) {
            match &mut open.earlier {
                None => self.assign(open.name, open.value),
                Some(arguments) if byte == b',' => {
                    arguments.push(std::mem::replace(&mut open.value, Value::EMPTY));
                    return self.open.push(open);
                }
                Some(arguments) => {
                    arguments.push(open.value);
                    self.calls.push(Call { callee: open.name, arguments: arguments[..].into() });
                }
            }
        }
    }

    /// A variable that gets a second value varies.
    fn assign(&mut self, name: usize, value: Value) {
        if name >= self.variables.len() {
            self.variables.resize(name * 2 + 1, (0, Value::Varies));
        }
        let (function, known) = self.variables[name];
        let is_second = function == self.functions && known != value;
        self.variables[name] = (self.functions, if is_second { Value::Varies } else { value });
    }
}
