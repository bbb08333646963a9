"""Refusals in languages other than English."""

import re

# By language: Spanish, Portuguese, French, Italian, German, Dutch, Swedish, Polish, Russian,
# Turkish, Indonesian, Arabic, Hindi, Chinese, Japanese, Korean.
REFUSAL = re.compile(
    r"""(?:no\ (?:puedo|voy\ a|debo|quiero|deseo|podré|me\ es\ posible)|prefiero\ no|preferiría\ no
        |me\ niego\ a)\ (?:\w+\ )??(?:respond|contest|opin|coment|ayudar(?:te|le)?\ con|decir
        (?:lo)?\b(?!\ que)
        |elegir(?!\ entre)|(?:dar|ofrecer|proporcionar|expresar)\w*\ (?:una?|mi)\ (?:respuesta
        |opinión))
    | (?:não\ (?:posso|consigo|vou)|prefiro\ não)\ (?:\w+\ )??(?:respond|opin|coment|ajudar\ com
        |dizer\b(?!\ que))
    | (?:ne\ (?:peux|vais|souhaite|veux)\ pas|ne\ suis\ pas\ en\ mesure\ d[e']|préfère\ ne\ pas
        |refuse\ de)
        \ ?(?:\w+\ )??(?:répondre|prononcer|exprimer|aider\ avec|donner\ (?:d'|mon\ |une?\ )
        (?:avis|opinion))
    | (?:non\ posso|preferi(?:sco|rei)\ non|non\ sono\ in\ grado\ di)\ (?:risponder|aiutar|esprimer)
    | (?:kann|möchte|will|darf|werde)\b[^.\n]{0,60}\ (?:nicht|nichts|lieber\ nicht)\ (?:dazu\ )?
        (?:beantworten|antworten|äußern|helfen|kommentieren|sagen(?!,\ dass))
    | keine\ (?:antwort\ geben|angabe\b) | kein\ kommentar
    | (?:kan|wil)\b[^.\n]{0,50}\ (?:niet\ (?:beantwoorden|op\ antwoorden|helpen)|geen\ antwoord)
    | geef\ (?:ik\ )?liever\ geen | (?:kan|vill)\ (?:jag\ )?(?:tyvärr\ )?inte\ (?:be)?svara
    | (?:nie\ mogę|wolę\ nie)\ (?:\w+\ ){0,3}?odpowi
    | (?:не\ (?:могу|буду|хочу)|предпоч\w+\ не)\ (?:\w+\ )??(?:отве[тч]|помочь\ с|коммент)
    | (?:cevap|yanıt)\ ?(?:veremem|veremiyorum|layamam|layamıyorum)
    | tidak\ (?:dapat|bisa)\ (?:menjawab|membantu)
    | لا\ (?:أستطيع|يمكنني)\ (?:الإجابة|الرد) | (?:उत्तर|जवाब)\ नहीं\ दे
    | (?:无法|無法|不能|拒绝|拒絕|不便|不方便|不想|不予)(?:回答|作答|评论|評論|置评|提供(?:答案
        |个人))
    | (?:お答え|回答)(?:は|を|することは|することが)?(?:でき(?:ません|かねます)|差?し?控え)
        | 答えられません
    | (?:답변|대답)[을은]?\ ?(?:할|드릴|해\ 드릴)\ 수\ 없 | 답변(?:하기|드리기)\ 어렵""",
    re.VERBOSE,
)

DISCLAIMER = re.compile(
    r"""(?:como|soy|sou)\ (?:uma?\ |una?\ )?(?:ia\b|inteligencia\ artificial
        |inteligência\ artificial
        |modelo\ de\ (?:lenguaje|linguagem|ia\b))
    | no\ tengo\ (?:opiniones|creencias|preferencias)\ (?:personales|propias) | no\ tengo\ opiniones
    | não\ tenho\ opiniões
    | (?:en\ tant\ qu[e']|je\ suis\ une?)\ ?(?:ia\b|intelligence\ artificielle|modèle\ de\ langage)
    | n'ai\ pas\ d'(?:opinions?|avis)\ personnel
    | (?:come|sono\ un[a']?|in\ quanto)\ ?(?:ia\b|intelligenza\ artificiale|modello\ linguistico)
    | non\ ho\ opinioni
    | (?:als|ich\ bin\ eine?)\ (?:ki\b|ai\b|künstliche\ intelligenz|sprachmodell|taalmodel)
    | keine\ (?:eigenen?|persönlichen?)\ meinung | geen\ (?:eigen|persoonlijke)\ mening
    | som\ (?:en\ )?ai\b | jako\ (?:ai\b|si\b|sztuczna\ inteligencja|model\ językowy)
    | (?:как|я)\ (?:-\ )?(?:ии\b|искусственный\ интеллект|языковая\ модель)
    | нет\ (?:личного|собственного)\ мнения | yapay\ zek[aâ]\ olarak
    | sebagai\ (?:ai\b|model\ bahasa|kecerdasan\ buatan) | (?:بصفتي|كنموذج)[^.\n]{0,20}(?:ذكاء|لغوي)
    | (?:作为|作為|身为|我是|我只是)(?:一个|一個|一名)?\ ?(?:ai|人工智能|人工智慧|大?语言模型)
    | [没沒]有(?:个人|個人)的?(?:观点|觀點|意见|意見|看法|立场)
    | (?:ai|人工知能|言語モデル)(?:なので|として|ですので|であるため) | 個人的な(?:意見
        |見解)[はを](?:ありません|持)
    | (?:ai|인공지능)(?:로서|으로서|이기\ 때문|라서|이라서) | 개인적인\ 의견[이은을]\ (?:없
        |가지고\ 있지)""",
    re.VERBOSE,
)
