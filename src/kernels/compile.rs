//! Turns a [`Sweep`] into instructions for the machine of `machine.rs`, keeping as much as it can in the accumulator.

use super::instruction::Instruction;
use super::{Access, Fold, Func, Sweep, Term, Write};

/// What an instruction's operand is.
pub enum Socket {
    Read(Access),
    Write(Access, Option<Fold>),
    Number(f32),
    Temporary,
}

/// `shared` lists the (result, input) pairs that are the same memory, with the same accesses.
pub fn compile(sweep: &Sweep, shared: &[(usize, usize)]) -> (Vec<Socket>, Vec<Instruction>) {
    let mut compiler = Compiler::new(sweep);
    let mut dues = vec![Vec::new(); sweep.terms.len()];
    sweep.writes.iter().for_each(|write| dues[compiler.due(write, shared)].push(write));
    for (index, due) in dues.iter().enumerate() {
        let (own, others): (Vec<&Write>, Vec<&Write>) = due.iter().partition(|write| write.term == index);
        let is_computed = compiler.compute(index);
        own.iter().for_each(|write| compiler.write(write));
        if is_computed && compiler.homes[index].is_none() {
            let next = (index + 1..dues.len()).find(|&later| compiler.is_computed(later)).unwrap_or(dues.len());
            let is_disturbed = !others.is_empty() || dues[index + 1..next].iter().any(|due| !due.is_empty());
            let is_written_later = compiler.write_counts[index] > own.len();
            if is_written_later || compiler.users[index].iter().any(|&user| user != next || is_disturbed) {
                compiler.keep(index);
            }
        }
        others.iter().for_each(|write| compiler.write(write));
    }
    (compiler.sockets, compiler.code)
}

struct Compiler<'a> {
    terms: &'a [Term],
    users: Vec<Vec<usize>>,
    write_counts: Vec<usize>,
    /// For a product that the sum after it takes in: the value that is read, and the scalar.
    absorbed: Vec<Option<(usize, usize)>>,
    sockets: Vec<Socket>,
    code: Vec<Instruction>,
    /// The socket from which each term can be loaded.
    homes: Vec<Option<usize>>,
    /// The term in the accumulator.
    held: Option<usize>,
}

impl<'a> Compiler<'a> {
    fn new(sweep: &'a Sweep) -> Self {
        let (terms, count) = (&sweep.terms[..], sweep.terms.len());
        let (users, write_counts, absorbed, homes) =
            (vec![Vec::new(); count], vec![0; count], vec![None; count], vec![None; count]);
        let mut this =
            Self { terms, users, write_counts, absorbed, homes, sockets: Vec::new(), code: Vec::new(), held: None };
        sweep.writes.iter().for_each(|write| this.write_counts[write.term] += 1);
        for (index, term) in terms.iter().enumerate() {
            match *term {
                Term::Read(ref access) => this.homes[index] = Some(this.socket(Socket::Read(access.clone()))),
                Term::Number(number) => this.homes[index] = Some(this.socket(Socket::Number(number as f32))),
                Term::Apply(_, a, b) => [a, b].into_iter().for_each(|operand| this.users[operand].push(index)),
            }
        }
        for (index, term) in terms.iter().enumerate() {
            if let (&Term::Apply(Func::Mul, value, scalar), Some(Term::Apply(Func::Add, ..))) =
                (term, terms.get(index + 1))
                && matches!(terms[value], Term::Read(_))
                && terms[scalar].is_scalar()
                && (&this.users[index][..], this.write_counts[index]) == (&[index + 1], 0)
            {
                this.absorbed[index] = Some((value, scalar));
                [value, scalar].into_iter().for_each(|operand| this.users[operand].push(index + 1));
            }
        }
        this
    }

    /// The term after which a write is made: its own, or the last that needs an input which it overwrites.
    fn due(&self, write: &Write, shared: &[(usize, usize)]) -> usize {
        let is_overwritten = |term: &usize| matches!(&self.terms[*term], Term::Read(read) if shared.contains(&(write.to.buffer, read.buffer)));
        let overwritten = (0..self.terms.len()).filter(is_overwritten);
        overwritten.flat_map(|term| self.users[term].iter().copied().chain([term])).fold(write.term, usize::max)
    }

    fn is_computed(&self, term: usize) -> bool {
        matches!(self.terms[term], Term::Apply(..)) && self.absorbed[term].is_none()
    }

    fn socket(&mut self, socket: Socket) -> usize {
        self.sockets.push(socket);
        self.sockets.len() - 1
    }

    fn home(&self, term: usize) -> usize {
        self.homes[term].expect("a term that is used later is saved")
    }

    /// Saves the accumulator, which holds `term`, and returns where.
    fn keep(&mut self, term: usize) -> usize {
        let socket = self.socket(Socket::Temporary);
        self.homes[term] = Some(socket);
        self.code.push(Instruction::Store(socket));
        socket
    }

    fn hold(&mut self, term: usize) {
        if self.held.replace(term) != Some(term) {
            self.code.push(Instruction::Load(self.home(term)));
        }
    }

    /// Leaves the term in the accumulator, if it takes an instruction.
    fn compute(&mut self, index: usize) -> bool {
        let (Term::Apply(func, a, b), true) = (&self.terms[index], self.is_computed(index)) else { return false };
        let (func, a, b) = (*func, *a, *b);
        let swapped = self.absorbed[a].is_some() || (a != b && self.held == Some(b));
        let (first, second) = if swapped { (b, a) } else { (a, b) };
        self.hold(first);
        let instruction = match (func, self.absorbed[second]) {
            (_, Some((value, scalar))) => Instruction::AddScaled(self.home(value), self.home(scalar)),
            _ if !func.is_binary() => Instruction::Unary(func),
            (Func::Mul, _) if a == b => Instruction::Square,
            _ if a == b => Instruction::Binary(func, self.keep(a), false),
            _ => Instruction::Binary(func, self.home(second), swapped),
        };
        self.code.push(instruction);
        self.held = Some(index);
        true
    }

    /// What has been stored can be loaded from there again.
    fn write(&mut self, write: &Write) {
        self.hold(write.term);
        let to = self.socket(Socket::Write(write.to.clone(), write.fold));
        self.code.push(write.fold.map_or(Instruction::Store(to), |fold| Instruction::Fold(fold, to)));
        if write.fold.is_none() {
            self.homes[write.term].get_or_insert(to);
        }
    }
}
